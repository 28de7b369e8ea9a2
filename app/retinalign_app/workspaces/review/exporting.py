"""The exports of Review."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtGui import QKeySequence

from retinalign.display.overlay import Style
from retinalign.eyes.cards import Cards
from retinalign.measuring.chart import Chart
from retinalign.measuring.growth import outlined_visits
from retinalign.sharing.referral import referral_pdf
from retinalign.sharing.views import Shot, animation_frames, close_ups, view_picture
from retinalign.storage.arrays_on_disk import animation_bytes, picture_bytes
from retinalign.storage.eye_exports import export_eye, eye_paths
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.dialogs import ANIMATION_FILTERS, PICTURE_FILTERS, Destination
from retinalign_app.workspaces.context import Context, MenuEntries
from retinalign_app.workspaces.copy_and_print import CopyAndPrint, DrawPicture
from retinalign_app.workspaces.measuring.kit import MeasuringKit
from retinalign_app.workspaces.review.referral_form import ReferralForm
from retinalign_app.workspaces.review.stage import PaneGrid
from retinalign_app.workspaces.review.views import View

_THE_VIEW, _THE_VISITS, _THE_SCAN = "The view on the screen", "A close-up of the outlines at each visit", "The B-scan"
# Labels in an exported picture are as large as in a pane at least this wide.
_MIN_WIDTH = 520
_Export = Callable[[Chart, Cards], None]


class EyeExports:
    """`cards` gives those of the current eye once it has been aligned, and `view` the view with its chosen images."""

    def __init__(
        self,
        context: Context,
        stage: PaneGrid,
        kit: MeasuringKit,
        cards: Callable[[], Cards | None],
        view: Callable[[], tuple[View, list[int]]],
    ) -> None:
        self._context, self._stage, self._kit, self._cards, self._view = context, stage, kit, cards, view
        output, keys = CopyAndPrint(context, stage), QKeySequence.StandardKey
        self.own = [
            action(stage, "&Referral page (PDF)…", self._ask_about_referral, "Ctrl+L"),
            action(stage, "&Copy this view", partial(self._draw_for, output.copy), keys.Copy),
            action(stage, "&Print this view…", partial(self._draw_for, output.print), keys.Print),
            action(stage, "This &view as a picture…", partial(self._draw_for, self._save_picture), "Ctrl+E"),
            action(stage, "This view as an a&nimation…", self._check_animation),
            action(stage, "&Aligned images, montage and report…", self._check_everything, "Ctrl+Shift+E"),
        ]

    @property
    def entries(self) -> MenuEntries:
        return [self.own[0], None, *self.own[1:5], None, self._kit.plot, self._kit.table, self.own[5]]

    @property
    def _shots(self) -> list[Shot]:
        shots = []
        for pane in self._stage.shown:
            if pane.content and pane.scene:
                style = dataclasses.replace(
                    pane.scene_style,
                    screen_width=max(pane.height() if pane.is_fitted else pane.pane.width(), _MIN_WIDTH),
                )
                shots.append(Shot(pane.content.card, style, None if pane.is_fitted else pane.viewport(1)))
        return shots

    @property
    def _subject(self) -> tuple[Chart, Cards] | None:
        chart, cards = self._kit.marks.chart, self._cards()
        return (chart, cards) if chart and cards else None

    def _when_checked(self, export: _Export, indices: Sequence[int], taken: tuple[Chart, Cards] | None = None) -> None:
        """It exports the alignment that was on the screen, even if another arrives while a dialog is open."""
        if (subject := taken or self._subject) and indices:
            chart, cards = subject

            def run() -> None:
                export(chart.updated(self._context.document.project.refreshed(chart.eye)), cards)

            self._context.sharing.when_checked(run, [chart.eye.images[index] for index in indices])
        else:
            self._context.notice.tell("No image is aligned, so there is nothing to export.", mark="info")

    def _draw_for(self, send: Callable[[DrawPicture], None]) -> None:
        shots, columns, scan = self._shots, self._stage.columns, self._kit.scans.readable
        indices = [index for shot in shots for index in shot.card.indices]
        self._when_checked(lambda chart, _: send(partial(view_picture, chart, shots, columns, scan)), indices)

    def _save_picture(self, draw: DrawPicture) -> None:
        self._context.export(
            "Export the view", "view", PICTURE_FILTERS, lambda to: picture_bytes(draw(), to.path.suffix)
        )

    def _check_animation(self) -> None:
        (view, chosen), shots = self._view(), self._shots

        def export(chart: Chart, cards: Cards) -> None:
            frames, seconds = view.animator(chart.eye, chosen, shots[0])

            def draw(to: Destination) -> bytes:
                return animation_bytes(animation_frames(chart, frames(cards)), to.path.suffix, seconds)

            self._context.export("Export the animation", "animation", ANIMATION_FILTERS, draw)

        if shots and view.is_animated:
            self._when_checked(export, chosen)
        else:
            self._context.notice.tell(
                "A montage has nothing to animate. Panes and Follow-up play the images in turn.", mark="info"
            )

    def _ask_about_referral(self) -> None:
        if (subject := self._subject) is None:
            return
        shots, visits, scan = self._shots, outlined_visits(subject[0]), self._kit.scans.readable
        offered = [text for text, found in ((_THE_VIEW, shots), (_THE_VISITS, visits), (_THE_SCAN, scan)) if found]
        form = ReferralForm(self._stage, offered, self._context.preferences.text("referral/author"))

        def accepted() -> None:
            letter, ticked = form.letter, [text for text, box in form.views.items() if box.isChecked()]
            own, others = shots * (_THE_VIEW in ticked), visits * (_THE_VISITS in ticked)
            style = Style("pane", layer_opacity=shots[0].style.layer_opacity if shots else 0)
            self._context.preferences.store("referral/author", letter.author)

            def export(chart: Chart, cards: Cards) -> None:
                def draw(_: Destination) -> bytes:
                    added = close_ups(chart, [card for card in cards.panes(others) if card.scene], style)
                    return referral_pdf(chart, [own, added], letter, scan if _THE_SCAN in ticked else None)

                self._context.export("Save the referral page", "referral", ["PDF (*.pdf)"], draw)

            self._when_checked(
                export, [*(index for shot in own for index in shot.card.indices), *others] or [0], subject
            )

        form.accepted.connect(accepted)
        form.open()

    def _check_everything(self) -> None:
        if cards := self._cards():
            self._when_checked(self._export_everything, cards.aligned.aligned)

    def _export_everything(self, chart: Chart, cards: Cards) -> None:
        eye, dialogs, inputs = chart.eye, self._context.dialogs, self._context.inputs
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
