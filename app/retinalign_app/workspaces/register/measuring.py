"""Marks, layers and OCT on Register's overlay, carried by the run that is shown."""

from typing import NamedTuple

from PySide6.QtCore import QObject

from retinalign.eyes.aligned import AlignedEye
from retinalign.measuring.chart import Shown
from retinalign.model.eye import Eye
from retinalign.registration.result import Run
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.measuring.kit import MeasuringKit


class _Request(NamedTuple):
    """`ends` are the indices in the eye of the fundus and the SLO."""

    eye: Eye
    ends: tuple[int, int]
    run: Run | None


class PairMeasuring(QObject):
    def __init__(self, context: Context, overlay: OverlayView) -> None:
        super().__init__(overlay)
        self._context, self._overlay = context, overlay
        self.kit = MeasuringKit(context, overlay, lambda: context.document.sides[1])
        self.kit.commands.confine_keys()
        self._frame_solver = Worker(self, context.complain)
        self._wanted: _Request | None = None
        self._aligned: AlignedEye | None = None
        self.kit.attach(overlay.view, lambda: self.shown)
        self.kit.marks.changed.connect(self._show_layers)

    @property
    def shown(self) -> Shown:
        return self._wanted.ends if self._wanted and self._aligned else ()

    def follow(self, run: Run | None) -> None:
        """Without a run, only the fundus and its own marks are in the frame."""
        eye, pair, before = self._context.document.eye, self._context.document.pair, self._wanted
        reference, floating = map(eye.index_of, (pair.reference, pair.floating)) if eye and pair else (None, None)
        if eye is None or reference is None or floating is None or self._context.pair_images.canvases is None:
            self._frame_solver.cancel()
            self._wanted = self._aligned = None
        else:
            self._wanted = _Request(eye, (reference, floating), run)
            is_same = before and before.ends == (reference, floating) and before.run is run and before.eye.id == eye.id
            if not (before and is_same and before.eye.is_aligned_like(eye)):
                self._solve(eye, (reference, floating), run)
        self.kit.marks.show_eye(eye, self._aligned)

    def _solve(self, eye: Eye, ends: tuple[int, int], run: Run | None) -> None:
        load, links = self._context.cache.load, [image.link for image in eye.images]
        others = {each: known for each, known in eye.runs.items() if {*each} != {*ends}}

        def solve(_: Post) -> AlignedEye:
            aligned = AlignedEye(
                len(links), lambda index: load(links[index]), others | ({ends: run} if run else {}), ends
            )
            _ = aligned.to_frame, aligned.verdicts  # type: ignore[assignment]
            return aligned

        def show(aligned: AlignedEye) -> None:
            self._aligned = aligned
            self.kit.marks.show_eye(self._wanted and self._wanted.eye, aligned)

        self._aligned = None
        self._frame_solver.start(solve, show)

    def _show_layers(self) -> None:
        if chart := self.kit.marks.chart:
            self._overlay.show_layers([(each.layer, mapping) for each, mapping in chart.layers_in(self.shown)])
        else:
            self._overlay.show_layers([])
