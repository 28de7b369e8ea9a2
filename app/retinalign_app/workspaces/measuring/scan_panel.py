"""The B-scan under the pointer. A click on an image keeps that scan when the pointer leaves."""

import dataclasses

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame

from retinalign.geometry.mapping import Point
from retinalign.measuring.chart import Shown
from retinalign.measuring.scan_lines import ScanLines, ScanPlace, ShownScan
from retinalign_app.widgets.controls import action, check_box, column, combo, frame, label, row, slider, switch
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.measuring.b_scan_view import BScanView
from retinalign_app.workspaces.measuring.marks import Marks

_CONTROLS_WIDTH = 200


class ScanPanel(QFrame):
    changed = Signal()

    def __init__(self, context: Context, marks: Marks) -> None:
        super().__init__()
        self._context, self._marks = context, marks
        self._sources: dict[int, ScanLines] = {}
        self._held: ShownScan | None = None
        self._pointed: ShownScan | None = None
        tip = "Show or fold the OCT scans"
        self.switch = switch(action(self, "&OCT scans", self._follow_switch, "F4", "oct", tip), True)
        self.view = BScanView()
        self.source, self.number = combo("OCT of", []), slider("B-scan", 0, 0, 0)
        self.caption, self.problem = label(wrap=True), label(role="warning", wrap=True)
        self.boundaries = check_box("Layer boundaries", "Draw the boundaries that the device has segmented", True)
        self.enlarged = check_box("Enlarge the retina", "Leave out the vitreous and the choroid's depths", True)
        self._advice = label("Point at the image, and click to keep that scan.", "muted", wrap=True)
        parts = self.source, self.caption, self.number, self.enlarged, self.boundaries, self.problem, None, self._advice
        controls = frame(column(*parts, margin=8, spacing=5), "panel")
        controls.setFixedWidth(_CONTROLS_WIDTH)
        self.setLayout(row(controls, (self.view, 1), spacing=0))
        self.source.activated.connect(lambda: self.prefer([self.source.currentData()]))
        self.number.valueChanged.connect(lambda value: self._held and self._step(value - self._held.place.scan, 0))
        self.boundaries.toggled.connect(self._refresh)
        self.enlarged.toggled.connect(self.view.set_enlarged)
        self.view.stepped.connect(self._step)
        self.view.scan_shown.connect(self._describe)
        marks.changed.connect(self._follow)
        self._follow_switch()

    @property
    def current(self) -> ShownScan | None:
        shown = (self._pointed or self._held) if self.switch.isChecked() else None
        return shown and dataclasses.replace(shown, with_boundaries=self.boundaries.isChecked())

    @property
    def readable(self) -> ShownScan | None:
        """For an export, which goes ahead without a scan whose file is missing."""
        return None if self.view.message else self.current

    def showEvent(self, event: QShowEvent) -> None:
        self._held = self._kept() or self._held
        self._refresh()

    def _kept(self) -> ShownScan | None:
        """The scan that was last held, in either workspace."""
        images = {self._marks.chart.eye.images[at].link: at for at in self._sources} if self._marks.chart else {}
        for link, place in reversed(self._context.attachments.kept.items()):
            if link in images and place.scan < len(self._sources[images[link]].scans):
                return ShownScan(images[link], self._sources[images[link]], place)
        return None

    def _keep(self, shown: ShownScan | None) -> None:
        self._held, self._pointed, kept = shown, None, self._context.attachments.kept
        if shown and self._marks.chart:
            kept.pop(link := self._marks.chart.eye.images[shown.image].link, None)
            kept[link] = shown.place
        self._refresh()

    def prefer(self, shown: Shown) -> None:
        """Go to the scans of one of these images, if it has any."""
        own = [index for index in shown if index in self._sources and self._sources[index].scans]
        if own and not (self._held and self._held.image in own):
            self._keep(self._same_place(own[0]))

    def point_at(self, point: Point | None, shown: Shown) -> None:
        chart, held, pointed = self._marks.chart, self._held, None
        if chart and held and point is not None:
            image = next((index for index in (*shown, held.image) if index in self._sources), held.image)
            image = held.image if held.image in shown else image
            mapping, lines = chart.to_view(image, shown), self._sources[image]
            place = mapping and lines.nearest(mapping.inverse(point))
            pointed = ShownScan(image, lines, place) if place else None
        if pointed != self._pointed:
            self._pointed = pointed
            self._refresh()

    def hold(self) -> None:
        self._keep(self._pointed or self._held)

    def _same_place(self, image: int) -> ShownScan:
        """As the scan that is held, so that two visits can be compared."""
        lines, held, place = self._sources[image], self._held, None
        if held and self._marks.chart and (mapping := self._marks.chart.between(held.image, image)):
            place = lines.nearest(mapping(held.scan.path[held.place.a_scan]))
        return ShownScan(image, lines, place or lines.middle)

    def _step(self, scans: int, a_scans: int) -> None:
        if held := self._held:
            place: ScanPlace = held.lines.stepped(held.place, scans, a_scans)
            self._keep(dataclasses.replace(held, place=place))

    def _follow(self) -> None:
        chart, known = self._marks.chart, self._context.attachments.scans
        images = enumerate(chart.eye.images if chart else ())
        sources = {
            at: lines for at, each in images if (lines := known.get(each.link)) and (lines.scans or lines.problem)
        }
        if sources == self._sources:
            return
        self._sources, self._pointed = sources, None
        firsts = (ShownScan(index, lines, lines.middle) for index, lines in sources.items() if lines.scans)
        self._held = self._kept() or next(firsts, None)
        is_dated = chart and len({chart.eye.images[at].day for at in sources} - {""}) == len(sources)
        self.source.clear()
        for index in sources:
            self.source.addItem(
                (chart.eye.images[index].day if is_dated else chart.eye.short_labels[index]) if chart else "", index
            )
        self.source.setVisible(len(sources) > 1)
        self._follow_switch()

    def _follow_switch(self) -> None:
        self.switch.setVisible(bool(self._sources))
        self.setVisible(bool(self._sources) and self.switch.isChecked())
        self._refresh()

    def _refresh(self) -> None:
        shown = self.current
        problem = shown.lines.problem if shown else " ".join(lines.problem for lines in self._sources.values())
        self.problem.setText(problem if shown else "")
        self.problem.setVisible(bool(shown and problem))
        self._advice.setVisible(not problem)
        self.number.setVisible(shown is not None and len(shown.lines.scans) > 1)
        self.view.show_scan(shown, problem)
        if shown:
            self.source.setCurrentIndex(self.source.findData(shown.image, Qt.ItemDataRole.UserRole))
            with QSignalBlocker(self.number):
                self.number.setMaximum(len(shown.lines.scans) - 1)
                self.number.setValue(shown.place.scan)
        self.changed.emit()

    def _describe(self, caption: str, has_boundaries: bool) -> None:
        self.caption.setText("\n".join(part[:1].upper() + part[1:] for part in caption.split(" · ")))
        self.boundaries.setVisible(has_boundaries)
