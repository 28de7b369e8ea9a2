"""What can be taken away from Review."""

import dataclasses
from collections.abc import Callable
from functools import partial

from retinalign.eyes.cards import Cards, cards_picture
from retinalign.model.eye import Eye
from retinalign.storage.arrays_on_disk import array_bytes
from retinalign.storage.eye_exports import export_eye, eye_paths
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.dialogs import PICTURE_FILTERS
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.review.stage import Stage

# Exported pixels for each pixel of the screen.
_FINENESS = 2


class EyeExports:
    """`subject` gives the current eye with its cards, once it has been aligned."""

    def __init__(self, context: Context, stage: Stage, subject: Callable[[], tuple[Eye, Cards] | None]) -> None:
        self._context, self._stage, self._subject = context, stage, subject
        self.view = action(stage, "This &view as a picture…", self._check_view, "Ctrl+E")
        self.everything = action(stage, "&Aligned images, montage and report…", self._check_everything, "Ctrl+Shift+E")

    def _check_view(self) -> None:
        indices = [
            index for pane in self._stage.shown if pane.content and pane.scene for index in pane.content.card.indices
        ]
        self._when_checked(self._export_view, indices)

    def _check_everything(self) -> None:
        if subject := self._subject():
            self._when_checked(self._export_everything, subject[1].aligned.aligned)

    def _when_checked(self, export: Callable[[Eye, Cards], None], indices: list[int]) -> None:
        def run() -> None:
            if present := self._subject():
                export(*present)

        if (subject := self._subject()) and indices:
            self._context.sharing.when_checked(run, [subject[0].images[index] for index in indices])
        else:
            self._context.notice.tell("No image is aligned, so there is nothing to export.", mark="info")

    def _export_view(self, eye: Eye, _: Cards) -> None:
        panes = [pane for pane in self._stage.shown if pane.scene]
        shown = [(pane.content.card, pane.viewport(_FINENESS)) for pane in panes if pane.content]
        draw = partial(cards_picture, eye, shown, panes[0].look, self._stage.columns)
        self._context.export("Export the view", "view", PICTURE_FILTERS, lambda to: array_bytes(draw(), to.path.suffix))

    def _export_everything(self, eye: Eye, cards: Cards) -> None:
        dialogs, inputs = self._context.dialogs, self._context.inputs
        folder = dialogs.folder("Export this eye into", "exports")
        question = "Your labels may hold names or dates. How should the exported images be named?"
        if folder is None or (answer := dialogs.ask(question, "By number", "By my labels")) is None:
            return
        numbered = [dataclasses.replace(each, label=f"{at} {each.modality}") for at, each in enumerate(eye.images, 1)]
        images = numbered if answer == "By number" else eye.images
        if dialogs.may_replace(eye_paths(folder, images)):
            problems = [self._context.aligner.problems.get(image.link, "") for image in eye.images]
            self._context.write_in_background(
                partial(export_eye, cards.aligned, images, folder, problems=problems, overwrite=True, inputs=inputs)
            )
