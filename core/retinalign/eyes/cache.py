"""The images that are in memory: those used last, up to a limit, and any that something still holds."""

import threading
from collections import OrderedDict, defaultdict
from weakref import WeakValueDictionary

from retinalign.arrays import Array
from retinalign.display.canvas import Canvas
from retinalign.display.overlay import thumbnail
from retinalign.errors import ChangedError, InputError, SeveralFramesError
from retinalign.images.prepared import PreparedImage
from retinalign.model.image import ImageLink

THUMBNAIL_SIZE = 72
_MAX_BYTES = 300 * 2**20
# A pair stays, however large it is.
_MIN_IMAGES = 2
# Beside an image's own pixels, each working pixel has colours, planes and pictures.
_BYTES_PER_WORKING_PIXEL = 24


class ImageCache:
    """Any thread may ask. `thumbnails` are RGB, by the keys of the links, and stay when their images have gone."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._canvases: OrderedDict[object, Canvas] = OrderedDict()
        self._in_use: WeakValueDictionary[object, Canvas] = WeakValueDictionary()
        self._loading: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()
        self.thumbnails: dict[object, Array] = {}

    def peek(self, link: ImageLink) -> Canvas | None:
        """Only if it is at hand."""
        with self._lock:
            canvas = self._in_use.get(link.key)
            if canvas is None or not link.matches(canvas.prepared.image.facts.sha256):
                return None
            if link.key in self._canvases:
                self._canvases.move_to_end(link.key)
            return canvas

    def load(self, link: ImageLink) -> Canvas:
        with self._lock:
            only_loader = self._loading[link.key]
        with only_loader:
            if canvas := self.peek(link):
                return canvas
            try:
                image = link.load()
            except SeveralFramesError as error:
                raise InputError(
                    f"{link.name} holds {error.count} frames: open it in Register to choose one."
                ) from None
            if not link.matches(image.facts.sha256):
                raise ChangedError(
                    f"{link.name} has changed since it was added, so its runs and annotations may not fit."
                )
            return self.add(link, Canvas(PreparedImage(image)))

    def add(self, link: ImageLink, canvas: Canvas) -> Canvas:
        self.thumbnails[link.key] = thumbnail(canvas, THUMBNAIL_SIZE)
        with self._lock:
            self._canvases[link.key] = self._in_use[link.key] = canvas
            self._canvases.move_to_end(link.key)
            while len(self._canvases) > _MIN_IMAGES and sum(map(_size, self._canvases.values())) > self._max_bytes:
                self._canvases.popitem(last=False)
        return canvas


def _size(canvas: Canvas) -> int:
    prepared = canvas.prepared
    return int(1.4 * prepared.image.pixels.nbytes + _BYTES_PER_WORKING_PIXEL * prepared.colour[..., 0].size)
