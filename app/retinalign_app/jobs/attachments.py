"""Loading the layers and the OCT scans of the eye in view."""

from PySide6.QtCore import QObject, Signal

from retinalign.display.layers import Layer
from retinalign.errors import InputError
from retinalign.eyes.cache import ImageCache
from retinalign.images.loading import OCT_SUFFIXES
from retinalign.measuring.chart import LayerKey
from retinalign.measuring.scan_lines import ScanLines, ScanPlace
from retinalign.model.eye import Eye
from retinalign.model.image import ImageLink, LayerLink
from retinalign.storage.layer_files import load_layer
from retinalign_app.document.document import Document
from retinalign_app.jobs.worker import Complaint, Post, Turns, Worker


class Attachments(QObject):
    """`layers` are by an image's key and the layer's content, and `scans` by the image's link."""

    changed = Signal()

    def __init__(self, document: Document, cache: ImageCache, complain: Complaint) -> None:
        super().__init__(document)
        self._document, self._cache, self._complain = document, cache, complain
        self.loader, self.adder = Worker(self, complain), Turns(self, complain)
        self.layers: dict[LayerKey, Layer] = {}
        self.scans: dict[ImageLink, ScanLines] = {}
        # Where the user left each image's scans, the latest last.
        self.kept: dict[ImageLink, ScanPlace] = {}
        self._wanted: object = None

    def follow(self, eye: Eye) -> None:
        """What fails is reported once, and tried again when the eye next has other files."""
        layers = {(image.link.key, link.content): (image.link, link) for image in eye.images for link in image.layers}
        volumes = [each.link for each in eye.images if each.link.file and each.link.file.suffix.lower() in OCT_SUFFIXES]
        if (wanted := (eye.id, [*layers.keys()], volumes)) == self._wanted:
            return
        self._wanted = wanted
        self.layers = {key: layer for key, layer in self.layers.items() if key in layers}
        self.scans = {link: lines for link, lines in self.scans.items() if link in volumes}
        due = {key: each for key, each in layers.items() if key not in self.layers}
        unread = [link for link in volumes if link not in self.scans]
        self.loader.cancel()
        if due or unread:
            self.loader.start(lambda post: self._load(due, unread, post), news=self._take)

    def add(self, image: ImageLink, link: LayerLink) -> None:
        """The project changes only once the layer has proved good."""

        def store(layer: Layer) -> None:
            if self._document.project.has_image(image):
                self.layers = self.layers | {(image.key, link.content): layer}
                others = (each for each in self._document.project.image(image).layers if each.source != link.source)
                self._document.edit_image("add a layer", image, layers=(*others, link))
                self.changed.emit()

        self.adder.add(lambda _: load_layer(link, self._cache.load(image).prepared.image), store)

    def _load(self, layers: dict[LayerKey, tuple[ImageLink, LayerLink]], volumes: list[ImageLink], post: Post) -> None:
        for volume in volumes:
            try:
                post((volume, ScanLines(self._cache.load(volume).prepared.image)))
            except InputError:  # the image's own pane says why
                continue
        for key, (image, link) in layers.items():
            try:
                post((key, load_layer(link, self._cache.load(image).prepared.image)))
            except InputError as error:
                post((key, error))

    def _take(self, news: list[tuple[object, object]]) -> None:
        for key, found in news:
            if isinstance(found, InputError):
                self._complain(found)
            elif isinstance(found, ScanLines) and isinstance(key, ImageLink):
                self.scans = self.scans | {key: found}
            elif isinstance(found, Layer) and isinstance(key, tuple):
                self.layers = self.layers | {(key[0], key[1]): found}
        self.changed.emit()
