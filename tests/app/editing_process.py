"""Edits, autosaves and saves a project until it is killed. It prints the number of each edit and save."""

import dataclasses
import itertools
import sys

from PySide6.QtCore import QCoreApplication, QTimer

from retinalign.geometry.landmarks import Landmark
from retinalign.model.annotation import Annotation, now
from retinalign.model.eye import Pair
from retinalign.model.project import Place
from retinalign.storage.project_file import write_project
from retinalign_app.document.document import Document
from retinalign_app.jobs.autosave import Autosave

if __name__ == "__main__":
    application, document, numbers = QCoreApplication(), Document(), itertools.count(1)
    autosave, saves_every = Autosave(document, sys.exit, lambda: Place("Ground truth", None)), int(sys.argv[2])
    base = Annotation("A", now(), now(), landmarks=(Landmark((1, 2), (3, 4)),) * 200)

    def edit():
        number = next(numbers)
        document.edit_pair("edit", Pair("one", annotations=(dataclasses.replace(base, notes=str(number)),)))
        print("edited", number, flush=True)
        if number % saves_every == 0:
            document.mark_saved(document.project, write_project(sys.argv[1], document.project, document.origin))
            print("saved", number, flush=True)

    timer = QTimer(interval=15)
    timer.timeout.connect(edit)
    timer.start()
    application.exec()
