"""Correcting what the grouping made of the files."""

import dataclasses
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from retinalign.eyes.aligned import MAX_IMAGES
from retinalign.model.eye import Eye
from retinalign.model.image import EyeImage
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.dialogs import IMAGE_FILTER
from retinalign_app.workspaces.context import Context, MenuEntries
from retinalign_app.workspaces.eye_list.forms import ImageForm, PairForm


class EyeEdits(QObject):
    def __init__(self, context: Context, parent: QWidget, selected: Callable[[], EyeImage | None]) -> None:
        super().__init__(parent)
        self._context, self._document, self._parent, self._selected = context, context.document, parent, selected
        self.add = self._for_eye("&Add images to this eye…", self._add, "add")
        self.rename = self._for_eye("Re&name this eye…", self._rename)
        self.new_pair = self._for_eye("", self._new_pair)
        self._remove_eye = self._for_eye("Remove this &eye from the project", self._remove_whole)
        self.remove_pair = action(self, "Re&move this pair from the project", self._remove_pair)
        self.details = self._for_image("&Label, kind, side and date…", self._edit_details)
        self.earlier = self._for_image("Move the image &up", partial(self._shift, -1), "Alt+Up")
        self.later = self._for_image("Move the image &down", partial(self._shift, 1), "Alt+Down")
        self._remove_image = self._for_image("Remove the &image", self._remove)
        self.destinations = QMenu("Move the image &to", parent)
        self.destinations.aboutToShow.connect(self._list_destinations)
        self.joins = QMenu("&Join this eye to", parent)
        self.joins.aboutToShow.connect(self._list_joins)

    @property
    def entries(self) -> MenuEntries:
        images: MenuEntries = [self.details, self.earlier, self.later, self.destinations, self._remove_image]
        return [
            *images,
            None,
            self.add,
            self.rename,
            self.joins,
            self._remove_eye,
            None,
            self.new_pair,
            self.remove_pair,
        ]

    def refresh(self) -> None:
        eye, image = self._document.eye, self._selected()
        for entry in (self.add, self.rename, self._remove_eye):
            entry.setEnabled(eye is not None)
        for entry in (self.details, self.destinations.menuAction(), self._remove_image):
            entry.setEnabled(image is not None)
        self.earlier.setEnabled(bool(eye and image and image is not eye.images[0]))
        self.later.setEnabled(bool(eye and image and image is not eye.images[-1]))
        self.new_pair.setEnabled(eye is not None and len(eye.images) > 1)
        self.new_pair.setText(f"&Open two of its images{' in Register' * (self._context.workspace_name == 'Review')}…")
        self.joins.menuAction().setEnabled(len(self._document.project.eyes) > 1)
        self.remove_pair.setEnabled(self._document.pair is not None)

    def _for_eye(self, text: str, run: Callable[[Eye], None], picture: str = "") -> QAction:
        return action(self, text, lambda: run(self._document.eye) if self._document.eye else None, picture=picture)

    def _for_image(self, text: str, run: Callable[[Eye, EyeImage], None], keys: str | None = None) -> QAction:
        return action(self, text, partial(self._with_image, run), keys)

    def _with_image(self, run: Callable[[Eye, EyeImage], None]) -> None:
        if (eye := self._document.eye) and (image := self._selected()):
            run(eye, image)

    def _store(self, text: str, eye: Eye) -> None:
        self._document.edit(text, self._document.project.with_eyes(eye))

    def _add(self, eye: Eye) -> None:
        if paths := self._context.dialogs.files(f"Add images to {eye.title}", IMAGE_FILTER, "images"):
            self._context.opener.open_eyes(paths, eye.id)

    def _rename(self, eye: Eye) -> None:
        name, accepted = QInputDialog.getText(self._parent, "Rename", "The name of this eye:", text=eye.title)
        # It may have been aligned while the question was open.
        if accepted and (present := self._document.project.eye_of(eye.id)):
            self._store("rename eye", dataclasses.replace(present, name=name.strip()))

    def _new_pair(self, eye: Eye) -> None:
        def open_pair() -> None:
            self._document.select_pair(*form.links)
            if self._context.workspace_name == "Review":
                self._context.workspace_wanted.emit("Register")

        form = PairForm(self._parent, eye)
        form.accepted.connect(open_pair)
        form.open()

    def _remove_whole(self, eye: Eye) -> None:
        self._document.edit("remove eye", self._document.project.without_eye(eye.id))

    def _remove_pair(self) -> None:
        if (pair := self._document.pair) is not None:
            self._document.edit("remove pair", self._document.project.without_pair(pair.id))

    def _edit_details(self, eye: Eye, image: EyeImage) -> None:
        def store() -> None:
            project = self._document.project
            project = project.with_image(changed := form.applied(project.image(image.link)))
            if changed.date != image.date and (present := project.eye_of(eye.id)):
                project = project.with_eyes(present.by_date())
            self._document.edit("change image details", project)

        form = ImageForm(self._parent, image)
        form.accepted.connect(store)
        form.open()

    def _shift(self, step: int, eye: Eye, image: EyeImage) -> None:
        self._store("reorder images", eye.with_moved(image.link, step))

    def _remove(self, eye: Eye, image: EyeImage) -> None:
        self._store("remove image", eye.without([image.link]))

    def _list_others(self, target: QMenu, room: int, choose: Callable[[str], object]) -> None:
        """The other eyes that have room for so many images."""
        for eye in self._document.project.eyes:
            if eye is not self._document.eye and len(eye.images) + room <= MAX_IMAGES:
                target.addAction(action(target, eye.title.replace("&", "&&"), partial(choose, eye.id)))

    def _list_destinations(self) -> None:
        def move(target_id: str | None) -> None:
            self._with_image(partial(self._move, target_id))

        self.destinations.clear()
        self.destinations.addAction(action(self.destinations, "A new eye", partial(move, None)))
        self._list_others(self.destinations, 1, move)

    def _list_joins(self) -> None:
        self.joins.clear()
        self._list_others(self.joins, len(self._document.eye.images) if self._document.eye else 0, self._join)

    def _join(self, target_id: str) -> None:
        project = self._document.project
        if (eye := self._document.eye) and (target := project.eye_of(target_id)):
            self._document.edit("join eyes", project.with_eyes_joined(eye, target), target_id)

    def _move(self, target_id: str | None, eye: Eye, image: EyeImage) -> None:
        project = self._document.project
        self._document.edit("move image", project.with_image_moved(image.link, eye, project.eye_of(target_id) or Eye()))
