"""The fundus and the SLO side by side, which follow each other once there is a fit."""

from functools import partial

from PySide6.QtWidgets import QWidget

from retinalign.display.canvas import Look
from retinalign.display.overlay import Scene
from retinalign.display.placed import Placed
from retinalign.geometry.mapping import Point
from retinalign.model.annotation import Side
from retinalign_app.jobs.pair_images import SIDE_NAMES, SIDES
from retinalign_app.widgets.controls import row
from retinalign_app.widgets.image_view import ImageView
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.ground_truth.editor import Editor
from retinalign_app.workspaces.ground_truth.landmark_tool import LandmarkTool

_OTHER: dict[Side, Side] = {"reference": "floating", "floating": "reference"}


class LandmarkViews(QWidget):
    def __init__(self, context: Context, editor: Editor) -> None:
        super().__init__()
        self._pair_images, self._editor = context.pair_images, editor
        self.linked = True
        self.views = {side: ImageView(f"{SIDE_NAMES[side]} landmarks", context.complain) for side in SIDES}
        self.tools = {side: LandmarkTool(view, editor, side) for side, view in self.views.items()}
        self._waiting: dict[Side, int | None] = dict.fromkeys(SIDES)
        for side, view in self.views.items():
            view.tools, view.caption = [self.tools[side]], SIDE_NAMES[side]
            self.tools[side].partner = self.tools[_OTHER[side]]
            view.placeholder = f"The {SIDE_NAMES[side]} image appears here."
            view.navigated.connect(partial(self._follow, side))
            view.hovered.connect(partial(self._point, side))
        self.setLayout(row(*((view, 1) for view in self.views.values()), spacing=2))

    def show_images(self, looks: list[Look]) -> None:
        for (side, view), look in zip(self.views.items(), looks, strict=True):
            canvas = getattr(self._pair_images, side)
            view.mm_per_pixel = canvas and (canvas.prepared.image.spacing_mm or (None,))[0]
            view.show_scene(canvas and Scene((Placed(canvas, look=look),)))

    def refresh(self) -> None:
        """Bring a newly predicted partner into view."""
        annotation = self._editor.annotation
        for side, view in self.views.items():
            expected, waiting = annotation.predicted(side), annotation.waiting(side)
            if (
                expected
                and waiting != self._waiting[side]
                and not view.is_fitted
                and not view.pane.contains(view.to_view(expected))
            ):
                view.look_at(expected)
            self._waiting[side] = waiting
            view.update()

    def reveal(self, index: int) -> None:
        for side, view in self.views.items():
            point = getattr(self._editor.annotation.landmarks[index], side)
            if point is not None and not view.is_fitted:
                view.look_at(point)

    def _across(self, side: Side, point: Point | None) -> Point | None:
        pose = self._editor.annotation.fit.transform
        if pose is None or point is None or not self.linked:
            return None
        x, y = (pose(point) if side == "floating" else pose.inverse(point)).tolist()
        return (x, y) if x == x else None

    def _follow(self, side: Side) -> None:
        view, other, pose = self.views[side], self.views[_OTHER[side]], self._editor.annotation.fit.transform
        centre = self._across(side, (view.centre.x(), view.centre.y()))
        if centre is not None and pose is not None and not view.is_fitted:
            other.look_at(centre, view.zoom * pose.scale_at(pose.home) ** (1 if side == "reference" else -1))

    def _point(self, side: Side, point: Point | None) -> None:
        other = self.views[_OTHER[side]]
        other.linked_pointer = self._across(side, point)
        other.update()
