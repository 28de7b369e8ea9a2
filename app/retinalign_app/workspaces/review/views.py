"""The four ways to look at an eye. Each says which images it takes, and has its own controls."""

import dataclasses
from collections.abc import Callable

from PySide6.QtCore import QObject, QSignalBlocker, QTimer, Signal
from PySide6.QtWidgets import QWidget

from retinalign.display.modes import MODES
from retinalign.display.overlay import Style
from retinalign.eyes.aligned import MAX_IMAGES, AlignedEye
from retinalign.eyes.cards import MAX_PANES, Card, Cards
from retinalign.eyes.change import CHANGE_KEY
from retinalign.model.eye import Eye
from retinalign.sharing.views import FLICKER_SECONDS, VISIT_SECONDS, Shot
from retinalign_app.theme import icon
from retinalign_app.widgets.controls import action, frame, label, menu, row, switch, tool_button
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.widgets.overlay_modes import OverlayModes
from retinalign_app.workspaces.context import MenuEntries
from retinalign_app.workspaces.review.time_line import TimeLine

Composer = Callable[[Cards], list[Card]]
# What makes the frames of an animation in the background, and the seconds for each.
Animator = tuple[Callable[[Cards], list[Shot]], float]
_MODES_IN_VIEW = ("blend", "checkerboard", "swipe", "flicker")


class View(QObject):
    """`changed` asks for new cards, and `restyled` only for drawing them again."""

    changed = Signal()
    restyled = Signal()
    name = tip = ""
    min_images, max_images = 1, MAX_IMAGES
    bar: QWidget
    # A line under the picture.
    note = ""
    is_animated = False

    @property
    def entries(self) -> MenuEntries:
        return ()

    @property
    def style(self) -> Style:
        raise NotImplementedError

    @property
    def state(self) -> object:
        """Whatever else its cards depend on, besides the images."""
        return None

    def candidates(self, aligned: AlignedEye) -> list[int]:
        return aligned.aligned

    def first_choice(self, eye: Eye, aligned: AlignedEye) -> list[int]:
        """The images of the commonest kind, if there are enough."""
        alike = aligned.most_alike([image.modality for image in eye.images])
        return alike if len(alike) >= self.min_images else aligned.aligned

    def composer(self, eye: Eye, chosen: list[int]) -> Composer:
        """What it returns runs in the background."""
        raise NotImplementedError

    def animator(self, eye: Eye, chosen: list[int], shown: Shot) -> Animator:
        raise NotImplementedError

    def as_shown(self, card: Card) -> Card:
        return card

    def go_to(self, index: int, chosen: list[int]) -> None:
        """Bring one of the chosen images into view."""

    def stop(self) -> None:
        """It has gone out of sight."""


class Panes(View):
    name, tip, max_images = "Panes", "Up to six images, with one zoom and one crosshair", MAX_PANES
    is_animated = True

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.bar = frame(row(label("Tick up to six images in the list. The wheel zooms, and a drag pans.", "muted")))

    @property
    def style(self) -> Style:
        return Style("pane")

    def candidates(self, aligned: AlignedEye) -> list[int]:
        return list(range(aligned.count))

    def first_choice(self, eye: Eye, aligned: AlignedEye) -> list[int]:
        return self.candidates(aligned)[: self.max_images]

    def composer(self, eye: Eye, chosen: list[int]) -> Composer:
        return lambda cards: cards.panes(chosen)

    def animator(self, eye: Eye, chosen: list[int], shown: Shot) -> Animator:
        def frames(cards: Cards) -> list[Shot]:
            aligned = [card for card in cards.panes(chosen) if card.in_frame] or [shown.card]
            return [Shot(card, shown.style, shown.part if shown.card.in_frame else None) for card in aligned]

        return frames, VISIT_SECONDS


class Overlay(View):
    name, tip, min_images, max_images = "Overlay", "Any two images, one over the other", 2, 2
    is_animated = True

    def __init__(self, pane: ImageView) -> None:
        super().__init__(pane)
        self.modes = modes = OverlayModes(pane, ("first image", "second image"))
        modes.actions["layer"].setVisible(False)
        others = [entry for name, entry in modes.actions.items() if name not in _MODES_IN_VIEW]
        more = menu(pane, "More", [*others, None, modes.hatch])
        buttons = [*(tool_button(modes.actions[name]) for name in _MODES_IN_VIEW), tool_button(more.menuAction())]
        modes.amount_name.setContentsMargins(10, 0, 4, 0)
        self.bar = frame(row(*buttons, modes.amount_name, (modes.amount, 3), (modes.scale, 3), None, spacing=2))
        modes.mode_changed.connect(
            lambda name: more.setTitle(f"{'More' if name in _MODES_IN_VIEW else MODES[name].label} ▾")
        )
        modes.restyled.connect(self.restyled)
        modes.set_mode("blend")

    @property
    def entries(self) -> MenuEntries:
        return [self.modes.menu, self.modes.hatch]

    @property
    def style(self) -> Style:
        return self.modes.style

    def first_choice(self, eye: Eye, aligned: AlignedEye) -> list[int]:
        """Two that are known to overlap, and of different kinds if there are such."""
        pairs = (sorted(link.ends) for link in aligned.linkage.links if link.reference in aligned.aligned)
        return min(pairs, key=lambda ends: (len({eye.images[end].modality for end in ends}) == 1, ends), default=[])

    def composer(self, eye: Eye, chosen: list[int]) -> Composer:
        return lambda cards: [cards.overlay(*chosen)]

    def animator(self, eye: Eye, chosen: list[int], shown: Shot) -> Animator:
        styles = [dataclasses.replace(shown.style, mode="flicker", phase=phase) for phase in (False, True)]
        part = shown.part and dataclasses.replace(shown.part, width=shown.part.width // shown.style.panes)
        return lambda _: [Shot(shown.card, style, part) for style in styles], FLICKER_SECONDS


class FollowUp(View):
    name, tip, min_images = "Follow-up", "The visits in turn, and what has changed since the first", 2
    is_animated = True

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.time_line, self._shows_baseline = TimeLine(), False
        self._visits: list[object] = []
        self.play = switch(action(self, "Pla&y the visits", self._toggle_play, "Ctrl+K", "play"))
        tip = "Switch back and forth between this visit and the first: what has changed seems to move"
        self.flicker = switch(action(self, "F&licker", self._toggle_flicker, "Ctrl+F", tip=tip))
        self.changes = switch(
            action(
                self,
                "C&hanges",
                self.changed.emit,
                "Ctrl+D",
                tip="Outline what has become darker or brighter since the first visit",
            )
        )
        self._player, self._flicker_timer = (
            QTimer(self, interval=round(1000 * VISIT_SECONDS)),
            QTimer(self, interval=round(1000 * FLICKER_SECONDS)),
        )
        self._player.setSingleShot(True)
        self._player.timeout.connect(self._advance)
        self._flicker_timer.timeout.connect(self._flip)
        self.time_line.valueChanged.connect(self.changed)
        self.bar = frame(
            row(tool_button(self.play), (self.time_line, 1), *map(tool_button, (self.flicker, self.changes)), spacing=2)
        )

    @property
    def entries(self) -> MenuEntries:
        return [self.play, self.flicker, self.changes]

    @property
    def style(self) -> Style:
        return Style("visit", 0.85, phase=self._shows_baseline, hatched=True)

    @property
    def state(self) -> tuple[object, ...]:
        return self.time_line.value(), self.changes.isChecked(), self.changes.isEnabled()

    def composer(self, eye: Eye, chosen: list[int]) -> Composer:
        images = [eye.images[index] for index in chosen]
        with QSignalBlocker(self.time_line):
            self.time_line.show_visits(images, [eye.short_labels[index] for index in chosen])
            if (visits := [image.link.key for image in images]) != self._visits:
                self._visits = [*visits]
                self.time_line.setValue(len(images) - 1)
        later = self.time_line.value()
        is_alike = images[0].modality == images[later].modality
        self.changes.setEnabled(is_alike)
        with_change, days = self.changes.isChecked() and is_alike, [image.date for image in images if image.date]
        remarks = {
            f"First visit: {images[0].day or eye.short_labels[chosen[0]]}": True,
            f"since then, {CHANGE_KEY}": with_change,
            "this is another kind of image, so no changes can be shown": not is_alike,
            "the order is the list's, not by date: Alt+Up moves an image": len(days) < len(images)
            or days != sorted(days),
        }
        self.note = " · ".join(text for text, applies in remarks.items() if applies)
        return lambda cards: [cards.visit(chosen[0], chosen[later], is_alike=is_alike, with_change=with_change)]

    def animator(self, eye: Eye, chosen: list[int], shown: Shot) -> Animator:
        """The flicker while that runs, and else every visit in turn."""
        flickers, with_change = self.flicker.isChecked(), self.changes.isChecked()
        visits = [chosen[0], chosen[self.time_line.value()]] if flickers else chosen
        style = dataclasses.replace(shown.style, phase=False)

        def frames(cards: Cards) -> list[Shot]:
            alike = {each: eye.images[each].modality == eye.images[chosen[0]].modality for each in visits}
            made = (cards.visit(chosen[0], i, is_alike=alike[i], with_change=with_change and alike[i]) for i in visits)
            return [Shot(card, style, shown.part) for card in made]

        return frames, FLICKER_SECONDS if flickers else VISIT_SECONDS

    def go_to(self, index: int, chosen: list[int]) -> None:
        self.stop()
        self.time_line.setValue(chosen.index(index))

    def as_shown(self, card: Card) -> Card:
        if self.play.isChecked() and not self._player.isActive():
            self._player.start()  # only once a visit is on the screen, so that none is skipped
        return dataclasses.replace(card, captioned=card.indices[:1]) if self._shows_baseline else card

    def stop(self) -> None:
        self._run(play=False, flicker=False)

    def _toggle_play(self) -> None:
        self._run(play=self.play.isChecked(), flicker=False)
        self._advance()

    def _toggle_flicker(self) -> None:
        self._run(play=False, flicker=self.flicker.isChecked())
        if self.flicker.isChecked() and not self.time_line.value():
            self.time_line.setValue(1)

    def _run(self, *, play: bool, flicker: bool) -> None:
        self.play.setChecked(play)
        self.play.setIcon(icon("pause" if play else "play"))
        self.flicker.setChecked(flicker)
        self._player.stop()
        (self._flicker_timer.start if flicker else self._flicker_timer.stop)()
        if self._shows_baseline:
            self._flip()

    def _advance(self) -> None:
        if self.play.isChecked():
            self.time_line.setValue((self.time_line.value() + 1) % (self.time_line.maximum() + 1))

    def _flip(self) -> None:
        self._shows_baseline = not self._shows_baseline
        self.restyled.emit()


class Montage(View):
    name, tip = "Montage", "All the fields, blended into one picture"

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.bar = frame(row(label("The ticked images, blended, with their brightness matched.", "muted")))

    @property
    def style(self) -> Style:
        return Style("montage")

    def first_choice(self, eye: Eye, aligned: AlignedEye) -> list[int]:
        return eye.largest_visit(super().first_choice(eye, aligned))

    def composer(self, eye: Eye, chosen: list[int]) -> Composer:
        return lambda cards: [cards.montage(chosen)]
