"""Edits, autosaves and saves a project until it is killed. It prints the number and time of each edit."""

import dataclasses
import itertools
import sys
import time

from PySide6.QtCore import QCoreApplication, QTimer

from retinalign.geometry.landmarks import Landmark
from retinalign.storage.annotation import Annotation, now
from retinalign.storage.project import Pair
from retinalign.storage.project_file import write_project
from retinalign_app.document.document import Document
from retinalign_app.jobs.autosave import Autosave

if __name__ == "__main__":
    application, document, numbers = QCoreApplication(), Document(), itertools.count(1)
    autosave, saves_every = Autosave(document, sys.exit), int(sys.argv[2])
    base = Annotation("A", now(), now(), landmarks=(Landmark((1, 2), (3, 4)),) * 200)

    def edit():
        number = next(numbers)
        document.edit_pair("edit", Pair("one", annotations=(dataclasses.replace(base, notes=str(number)),)))
        print(number, time.time(), flush=True)
        if number % saves_every == 0:
            document.mark_saved(document.project, write_project(sys.argv[1], document.project, document.origin))

    timer = QTimer(interval=15)
    timer.timeout.connect(edit)
    timer.start()
    application.exec()
