"""The Review workspace: it brings the current eye into its frame, and shows the chosen images in the chosen view."""

import dataclasses
import itertools
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QActionGroup, QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from retinalign.errors import RetinalignError
from retinalign.eyes.cards import Card, Cards
from retinalign.eyes.updating import in_one_frame
from retinalign.measuring.growth import growths
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import (
    action,
    column,
    fill_menu,
    frame,
    label,
    menu,
    menu_button,
    row,
    switch,
    tool_button,
)
from retinalign_app.widgets.image_view import zoom_actions
from retinalign_app.widgets.look_menu import LookMenu
from retinalign_app.workspaces.context import Context, MenuEntries, Workspace
from retinalign_app.workspaces.eye_list.panel import EyePanel
from retinalign_app.workspaces.measuring.kit import MeasuringKit
from retinalign_app.workspaces.measuring.layers import LayerBar
from retinalign_app.workspaces.measuring.panel import MeasurementsPanel
from retinalign_app.workspaces.review.contents import align_by_hand, content_of
from retinalign_app.workspaces.review.empty_page import empty_page
from retinalign_app.workspaces.review.exporting import EyeExports
from retinalign_app.workspaces.review.stage import PaneGrid
from retinalign_app.workspaces.review.views import FollowUp, Montage, Overlay, Panes, View

_MIN_WIDTH_FOR_MEASUREMENTS = 1500


class _Framed(NamedTuple):
    eye: Eye
    cards: Cards


class ReviewWorkspace(Workspace):
    name, works_on_pairs = "Review", False

    def __init__(self, context: Context, eyes: EyePanel) -> None:
        super().__init__(context)
        self._eyes, self._aligner = eyes, context.aligner
        # The eye as it was when its frame was solved, and the cards of it that are shown.
        self._framed: _Framed | None = None
        self._framing: Eye | None = None
        self._cards: list[Card] = []
        self._cards_view: View | None = None
        self._choices: dict[tuple[str, str], list[object]] = {}
        self._composed: object = None
        self._frame_solver, self._composer = Worker(self, self._failed), Worker(self, self._failed)
        context.watch("Preparing the view…", self._composer, cancellable=False)
        self._progress = context.watch("Aligning…", self._aligner.worker, cancel=self._aligner.pause)
        self.stage = PaneGrid(context.complain, self._pick)
        self.overlay, self.follow_up = Overlay(self.stage.panes[0]), FollowUp(self)
        self.views: list[View] = [Panes(self), self.overlay, self.follow_up, Montage(self)]
        self.view = self.views[0]
        self.look_menu = LookMenu(self, self.document, ["Image"], lambda: [self._adjusted])
        self.kit = kit = MeasuringKit(context, self, lambda: self._adjusted)
        self.layer_bar, self.measurements = LayerBar(kit.marks), MeasurementsPanel(kit.marks, kit.commands)
        self.exports = EyeExports(context, self.stage, kit, self._settled_cards, self._view_and_images)
        for pane in self.stage.panes:
            kit.attach(pane, partial(getattr, pane, "images"))
        self._was_offered = False
        kit.marks.changed.connect(self._offer_measurements)
        kit.commands.copied_to.connect(self._bring_into_view)
        context.attachments.changed.connect(self._show_cards)
        self.layer_bar.opacity.valueChanged.connect(self._show_cards)
        self._make_actions()
        self._lay_out()
        for view in self.views:
            view.changed.connect(self._compose)
            view.restyled.connect(self._show_cards)
        for signal in (self.document.changed, self._aligner.changed):
            signal.connect(self._follow)
        self.document.replaced.connect(lambda: self._choices.clear())
        eyes.changed.connect(self._follow_selection)
        eyes.ticked.connect(self._tick)

    def _make_actions(self) -> None:
        group = QActionGroup(self)
        self._switches = [
            group.addAction(
                switch(action(self, view.name, partial(self._use, view), f"F{number}", tip=view.tip), number == 5)
            )
            for number, view in enumerate(self.views, 5)
        ]
        self._zooms = zoom_actions(self, lambda: self.stage.leader)
        self._stop = action(self, "&Stop aligning", self._aligner.pause, "Esc")
        self._resume = action(self, "&Go on aligning", self._aligner.resume, "Ctrl+R")
        tip = "Show or fold the list of measurements, with each lesion's growth"
        self.show_measurements = switch(action(self, "Meas&urements", self._fold, "Ctrl+M", "right-panel", tip))
        self.partners = menu(self, "Align the selected image by &hand with", [])
        self.partners.aboutToShow.connect(self._list_partners)

    def _lay_out(self) -> None:
        self._bars, self._pages, self.key = (
            QStackedWidget(),
            QStackedWidget(),
            label(role="muted", wrap=True, centred=True),
        )
        for view in self.views:
            self._bars.addWidget(view.bar)
        self._no_bar = self._bars.addWidget(QWidget())
        self._bars.setContentsMargins(14, 0, 14, 0)
        self.export_button = menu_button(
            menu(self, "Export", self.export_entries), "export", "A referral page, this view, or the measurements"
        )
        tools = map(tool_button, (self.look_menu.menuAction(), *self._zooms))
        switches = [tool_button(entry, flat=False) for entry in self._switches]
        bar = row(*switches, (self._bars, 1), *tools, self.export_button, spacing=3)
        bar.setContentsMargins(8, 3, 8, 3)
        self._pages.addWidget(empty_page(self.context, self))
        pictures = column((self.kit.over_scans("review-scans", self.stage), 1), self.key, self.layer_bar, spacing=0)
        middle = row((pictures, 1), self.kit.strip(self.show_measurements), self.measurements, spacing=0)
        self._pages.addWidget(frame(column((middle, 1), frame(bar, "footer"), spacing=0)))
        self._fold()
        self.key.hide()
        self.setLayout(column(self._pages))

    @property
    def view_entries(self) -> MenuEntries:
        return [
            *self._switches,
            None,
            *self.view.entries,
            self.look_menu,
            self.show_measurements,
            self.kit.scans.switch,
            None,
            *self._zooms,
        ]

    @property
    def tool_entries(self) -> MenuEntries:
        return [*self.kit.tool_entries, None, self.partners, None, self._stop, self._resume]

    @property
    def export_entries(self) -> MenuEntries:
        return self.exports.entries

    def showEvent(self, event: QShowEvent) -> None:
        if self.document.eye is not None and not event.spontaneous():
            self.document.select(self.document.eye.id)  # so that the other workspaces release their pair
        self._follow()
        if self._subject or not (self.document.eye and self.document.eye.images):
            self._align()

    def _align(self) -> None:
        """Not before the first images are ready for the screen, since it takes every core."""
        self._aligner.set_wanted(self.isVisible())

    def hideEvent(self, event: QHideEvent) -> None:
        self.view.stop()
        self._aligner.set_wanted(event.spontaneous())

    @property
    def _subject(self) -> _Framed | None:
        """The current eye, if the frame at hand is still its own."""
        eye, framed = self.document.eye, self._framed
        return (
            _Framed(eye, framed.cards)
            if eye and framed and framed.eye.id == eye.id and framed.eye.is_aligned_like(eye)
            else None
        )

    @property
    def _is_due(self) -> bool:
        return self.document.eye is not None and self._aligner.is_waiting(self.document.eye)

    @property
    def _adjusted(self) -> EyeImage | None:
        """The selected image, or else the first in view."""
        first = self._subject.eye.images[self._cards[0].captioned[0]] if self._subject and self._cards else None
        return self._eyes.image or first

    def _settled_cards(self) -> Cards | None:
        return self._subject.cards if self._subject and not self._is_due else None

    def _view_and_images(self) -> tuple[View, list[int]]:
        return self.view, sorted(self._chosen(*self._subject)) if self._subject else []

    def _fold(self) -> None:
        self.measurements.setVisible(self.show_measurements.isChecked())

    def _bring_into_view(self, index: int) -> None:
        if index not in self._view_and_images()[1]:
            self._tick(index)
        self.view.go_to(index, self._view_and_images()[1])
        if self._subject:
            self._eyes.select_image(self._subject.eye.images[index])

    def _offer_measurements(self) -> None:
        """Once, and only where the images lose little by it."""
        chart = self.kit.marks.chart
        if chart and chart.marks and not self._was_offered and self.width() >= _MIN_WIDTH_FOR_MEASUREMENTS:
            self._was_offered = True
            self.show_measurements.setChecked(True)
            self._fold()

    def _use(self, view: View) -> None:
        self.view.stop()
        self.view, chart = view, self.kit.marks.chart
        if view is self.follow_up and chart and growths(chart) and not self.show_measurements.isChecked():
            self.show_measurements.trigger()
        self.context.menus_changed.emit()
        self._compose()

    def _follow(self) -> None:
        due = self._aligner.due if self._aligner.worker.busy or self.isVisible() else []
        self._progress.text.setText(f"Aligning: {len(due)} eyes to go" if len(due) > 1 else "Aligning…")
        if not self.isVisible():
            return
        eye = self.document.eye
        self._pages.setCurrentIndex(eye is not None)
        self._stop.setEnabled(self._aligner.worker.busy)
        self._resume.setEnabled(not self._aligner.worker.busy and bool(due or self._aligner.problems))
        self.kit.marks.show_eye(eye, self._subject and self._subject.cards.aligned)
        if self._subject:
            self._frame_solver.cancel()
            self._compose()
        else:
            self._solve(eye)
        self.export_button.setEnabled(eye is not None and not self._is_due)
        for entry in self.exports.own:
            entry.setEnabled(self.export_button.isEnabled())

    def _solve(self, eye: Eye | None) -> None:
        def solve(_: Post) -> Cards:
            assert eye is not None
            aligned = in_one_frame(eye, self.context.cache.load)
            _ = aligned.to_frame  # type: ignore[assignment]
            return Cards(aligned)

        def show(cards: Cards) -> None:
            assert eye is not None
            self._framed = _Framed(eye, cards)
            self._follow()

        if (
            eye
            and self._frame_solver.busy
            and self._framing
            and self._framing.id == eye.id
            and eye.is_aligned_like(self._framing)
        ):
            return
        if eye is None or self._framed is None or self._framed.eye.id != eye.id or not eye.images:
            self._say("Loading…" if eye and eye.images else "This eye has no images.")
        self._framing, self._cards, self._composed = eye, [], None
        self._composer.cancel()
        self._eyes.show_ticks({})
        if eye and eye.images:
            self._frame_solver.start(solve, show)

    def _chosen(self, eye: Eye, cards: Cards) -> list[int]:
        """In the order in which they were ticked."""
        indices = {eye.images[index].link.key: index for index in self.view.candidates(cards.aligned)}
        keys = self._choices.get((eye.id, self.view.name))
        if keys is None or indices.keys().isdisjoint(keys):
            return self.view.first_choice(eye, cards.aligned)
        return [index for key in keys for known, index in indices.items() if known == key]

    def _tick(self, index: int) -> None:
        """One more than the view takes pushes out the one ticked first. The last one stays."""
        if subject := self._subject:
            eye, chosen = subject.eye, self._chosen(*subject)
            chosen = (
                [each for each in chosen if each != index]
                if index in chosen
                else [*chosen, index][-self.view.max_images :]
            )
            self._choices[eye.id, self.view.name] = [eye.images[each].link.key for each in chosen or [index]]
            self._compose()

    def _compose(self) -> None:
        if (subject := self._subject) is None:
            return
        (eye, cards), view = subject, self.view
        chosen, candidates = sorted(self._chosen(eye, cards)), view.candidates(cards.aligned)
        self._eyes.show_ticks({index: index in chosen for index in candidates})
        if len(chosen) < view.min_images:
            self._composer.cancel()
            self._composed = None
            self._say(self._why_empty(len(candidates)))
            self._align()
            return
        self._bars.setCurrentWidget(view.bar)
        make, wanted = view.composer(eye, chosen), (cards, view, chosen, view.state, len(self._aligner.problems))
        if wanted != self._composed:
            self._composed = wanted
            self._composer.start(lambda _: make(cards), partial(self._take, view))
        self._show_cards()

    def _why_empty(self, candidates: int) -> str:
        if candidates >= self.view.min_images:
            return "Tick two images in the list."
        if self._is_due:
            return "Aligning…"
        return f"{self.view.name} needs two images that are aligned. Panes shows each image, and what to do about it."

    def _take(self, view: View, cards: list[Card]) -> None:
        self._cards, self._cards_view = cards, view
        self._show_cards()
        self._align()
        self._eyes.refresh_soon()  # for the thumbnails
        if subject := self._subject:
            links = {subject.eye.images[index].link for card in cards if card.in_frame for index in card.indices}
            self.context.annotator.note_seen(*(Pair("", *ends) for ends in itertools.combinations(links, 2)))
            self._aligner.note_problems({subject.eye.images[c.indices[0]].link: str(c.error) for c in cards if c.error})

    def _failed(self, error: RetinalignError) -> None:
        self._say(f"{error} Panes shows each image, and what to do about it.")
        self._bars.setCurrentWidget(self.view.bar)
        self._align()

    def _say(self, text: str) -> None:
        """In place of any picture and its controls."""
        self._cards = []
        self.key.hide()
        self._bars.setCurrentIndex(self._no_bar)
        self.stage.show_message(text)

    def _show_cards(self) -> None:
        if (subject := self._subject) and self._cards and self._cards_view is self.view:
            style = dataclasses.replace(self.view.style, layer_opacity=self.layer_bar.opacity.value() / 100)
            content = partial(content_of, self.context, self._eyes, self.kit.marks.chart, *subject)
            self.stage.show_contents([content(self.view.as_shown(card)) for card in self._cards], style)
            self.kit.scans.prefer([index for pane in self.stage.shown for index in pane.images])
            self.key.setText(self.view.note)
            self.key.setVisible(bool(self.view.note))
            self.overlay.modes.follow_scene()

    def _pick(self, card: Card) -> None:
        if (subject := self._subject) and len(card.captioned) == 1:
            self._eyes.select_image(subject.eye.images[card.captioned[0]])

    def _follow_selection(self) -> None:
        self.partners.menuAction().setEnabled(self._eyes.image is not None)
        self.look_menu.controls[0].heading.setText(self._adjusted.description[:60] if self._adjusted else "")
        self.look_menu.follow()

    def _list_partners(self) -> None:
        fill_menu(self.partners, [])
        eye, image = self.document.eye, self._eyes.image
        for index, other in enumerate(eye.images if eye and image else ()):
            if eye and image and other is not image:
                rescue = partial(align_by_hand, self.context, eye.index_of(image.link) or 0, index)
                self.partners.addAction(action(self.partners, other.label.replace("&", "&&"), rescue))
