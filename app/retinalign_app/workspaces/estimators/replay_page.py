"""One start of a capture map, run again step by step."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from retinalign.comparing.bench import Bench
from retinalign.display.capture_figures import attempt_map, describe_attempt
from retinalign.registration.capture import Capture
from retinalign.registration.trace import Steps
from retinalign.scoring.measures import find_measure
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import column, frame, label, row
from retinalign_app.widgets.overlay_view import OverlayView
from retinalign_app.widgets.plots import SurfaceMap
from retinalign_app.widgets.replay import Replay
from retinalign_app.workspaces.context import Context


class ReplayPage(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._shown: tuple[Capture, int, Steps] | None = None
        self._runner = Worker(self, context.complain)
        self.heading, self.replay = label(role="heading", wrap=True), Replay(keys=None)
        self.map = SurfaceMap("Click a start on a capture map to watch its run.")
        self.overlay = OverlayView(context.document, context.complain, compact=True)
        self.overlay.modes.set_mode("checkerboard")
        views = row((frame(column(self.map, margin=6), "panel"), 1), (self.overlay, 1), spacing=1)
        self.setLayout(column(row(self.heading, margin=10), (views, 1), row(self.replay, margin=8), spacing=0))
        self.replay.moved.connect(self._show_moment)

    def show_attempt(self, make_bench: Callable[[], Bench], capture: Capture, index: int) -> None:
        def play(steps: Steps) -> None:
            self._shown = capture, index, steps
            self.replay.show_steps(steps)
            self._show_moment(steps.up_to(1))
            self.overlay.settle_on(capture.truth)
            self.replay.play.trigger()

        self.clear()
        self.heading.setText(f"{capture.settings.estimator_label}. {describe_attempt(capture, index)}")
        self._runner.start(lambda _: make_bench().replay(capture, index), play)

    def clear(self) -> None:
        self._shown = None
        self._runner.cancel()
        self.heading.clear()
        self.replay.show_steps(None)
        self.map.show_panel(None)
        self.overlay.show_pair(None, None, None)

    def _show_moment(self, so_far: Steps | None) -> None:
        if self._shown is not None:
            (capture, index, steps), images = self._shown, self._context.pair_images
            so_far = steps if so_far is None else so_far
            self.map.show_panel(attempt_map(capture, index, so_far))
            self.overlay.view.caption = self.replay.moment
            self.overlay.show_pair(
                images.reference, images.floating, so_far.best(find_measure(capture.settings.measure).maximised)
            )
            self.overlay.view.update()
