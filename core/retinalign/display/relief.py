"""A shaded 3-D view of a surface, drawn without OpenGL, which hospitals' remote desktops often lack."""

import math
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.display.figures import HeatMap
from retinalign.display.layers import ColourScale, colour_table
from retinalign.images.filters import enlarge

_MESH = 72
_HEIGHT = 1.0
_LIGHT = np.array([-0.45, 0.35, 0.82])


@dataclass(frozen=True)
class Camera:
    """Angles in degrees; the size of the picture in pixels."""

    azimuth: float
    elevation: float
    width: int
    height: int

    def project(self, points: Array) -> Array:
        """From (..., 3) points, x and y in ±1 and z in 0 to 1, to the picture's x and y and their nearness."""
        turn, tilt = math.radians(self.azimuth), math.radians(self.elevation)
        x, y, z = np.moveaxis(points, -1, 0)
        across, towards = x * math.cos(turn) - y * math.sin(turn), x * math.sin(turn) + y * math.cos(turn)
        up = (z - 0.3) * _HEIGHT
        size = min(self.width / 3.05, self.height / (2.9 * math.sin(tilt) + 0.75 * math.cos(tilt)))
        down = towards * math.sin(tilt) - up * math.cos(tilt)
        nearness = towards * math.cos(tilt) + up * math.sin(tilt)
        return np.stack([self.width / 2 + size * across, self.height * 0.47 + size * down, nearness], axis=-1)


class Relief:
    """A heat map as a lit mesh."""

    def __init__(self, panel: HeatMap) -> None:
        self.panel = panel
        low, high = panel.levels
        self._heights = enlarge(((panel.values - low) / (high - low)).astype(np.float32), (_MESH, _MESH)).astype(float)
        axis = np.linspace(-1, 1, _MESH)
        self._points = np.dstack([*np.meshgrid(axis, axis), self._heights])
        slope_y, slope_x = np.gradient(np.nan_to_num(self._heights) * _HEIGHT, axis, axis)
        normals = np.dstack([-slope_x, -slope_y, np.ones_like(slope_x)])
        light = 0.45 + 0.7 * np.clip(normals @ _LIGHT / np.linalg.norm(normals, axis=2), 0, 1)
        colours = ColourScale(colour_table(panel.colour_map), (0, 1), "").colour_of(self._heights)[..., :3]
        self._colours = np.minimum((colours + 12.0) * light[..., None], 255)

    def render(self, camera: Camera) -> Array:
        """(H, W, 4) bytes, transparent around the surface."""
        picture = np.zeros((camera.height, camera.width, 4), np.uint8)
        vertices = np.dstack([camera.project(self._points), self._colours])
        _rasterise(vertices, np.full(picture.shape[:2], -np.inf, np.float32), picture)
        return picture

    def on_surface(self, camera: Camera, places: Array | list[tuple[float, float]]) -> Array:
        """Where (N, 2) places, in the axes' units, appear; those off the surface are dropped."""
        left, right, first, last = self.panel.extent
        shares = (np.asarray(places) - np.array([left, first])) / (right - left, last - first)
        shares = shares[((shares >= 0) & (shares <= 1)).all(axis=1)]
        columns, rows = np.rint(shares * (_MESH - 1)).astype(int).T
        return camera.project(np.column_stack([2 * shares - 1, np.nan_to_num(self._heights[rows, columns])]))[:, :2]

    def under(self, camera: Camera, x: float, y: float) -> tuple[float, float] | None:
        """The place, in the axes' units, that is seen at a pixel."""
        seen = camera.project(self._points)
        near = np.hypot(seen[..., 0] - x, seen[..., 1] - y) < max(camera.width, camera.height) / _MESH
        if not near.any():
            return None
        row, column = np.unravel_index(np.argmax(np.where(near, seen[..., 2], -np.inf)), near.shape)
        left, right, first, last = self.panel.extent
        return left + (right - left) * (column + 0.5) / _MESH, first + (last - first) * (row + 0.5) / _MESH

    @staticmethod
    def floor(camera: Camera) -> Array:
        """The corners of the floor: (-x, -y), (+x, -y), (+x, +y), (-x, +y)."""
        return camera.project(np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], float))[:, :2]


@kernel
def _rasterise(vertices: Array, depth: Array, picture: Array) -> None:
    """Gouraud-shade a grid of (x, y, nearness, red, green, blue) vertices into a z-buffer."""
    height, width = depth.shape
    for row in range(vertices.shape[0] - 1):
        for column in range(vertices.shape[1] - 1):
            for half in range(2):
                a, b, c = vertices[row + half, column + half], vertices[row, column + 1], vertices[row + 1, column]
                area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
                if not abs(area) > 1e-9:
                    continue
                for y in range(max(int(min(a[1], b[1], c[1])), 0), min(int(max(a[1], b[1], c[1])) + 1, height)):
                    for x in range(max(int(min(a[0], b[0], c[0])), 0), min(int(max(a[0], b[0], c[0])) + 1, width)):
                        s = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area
                        t = ((y - a[1]) * (b[0] - a[0]) - (x - a[0]) * (b[1] - a[1])) / area
                        nearness = a[2] + s * (b[2] - a[2]) + t * (c[2] - a[2])
                        if s >= -1e-6 and t >= -1e-6 and s + t <= 1 + 1e-6 and nearness > depth[y, x]:
                            depth[y, x], picture[y, x, 3] = nearness, 255
                            for k in range(3):
                                picture[y, x, k] = a[3 + k] + s * (b[3 + k] - a[3 + k]) + t * (c[3 + k] - a[3 + k])
