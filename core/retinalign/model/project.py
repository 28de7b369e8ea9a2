"""A project as an immutable value: an edit makes a new one, which is all that undo and autosave need."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from retinalign.errors import InputError
from retinalign.lazy import cached_property
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage, ImageLink
from retinalign.registration.capture import Capture


@dataclass(frozen=True)
class Place:
    """Where the user was when the project was saved. `current` is the id of a pair or of an eye."""

    workspace: str
    current: str | None


@dataclass(frozen=True)
class Project:
    """The eyes of a project file, as an immutable value.

    Attributes
    ----------
    eyes : tuple of Eye
    pairs : tuple of Pair
        Those of all the eyes.
    """

    eyes: tuple[Eye, ...] = ()
    left_at: Place | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if len(self._eyes_by_id) < len(self.eyes) + len(self.pairs):
            raise InputError("Two eyes or pairs have the same id.")

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple(pair for eye in self.eyes for pair in eye.pairs)

    @cached_property
    def _eyes_by_id(self) -> dict[str | None, Eye]:
        return {each.id: eye for eye in self.eyes for each in (eye, *eye.pairs)}  # type: ignore[attr-defined]

    @cached_property
    def _images(self) -> dict[object, EyeImage]:
        return {image.link.key: image for eye in self.eyes[::-1] for image in eye.images}

    @property
    def files(self) -> list[Path]:
        images = [image for eye in self.eyes for image in eye.images]
        links = [*(image.link for image in images), *(link for pair in self.pairs for link in pair.links)]
        layers = [layer.file for image in images for layer in image.layers if layer.file]
        return list(dict.fromkeys([*(link.file for link in links if link.file), *layers]))

    def eye_of(self, eye_or_pair_id: str | None) -> Eye | None:
        return self._eyes_by_id.get(eye_or_pair_id)

    def find(self, pair_id: str | None) -> Pair | None:
        eye = self.eye_of(pair_id)
        return next((pair for pair in eye.pairs if pair.id == pair_id), None) if eye else None

    def image(self, link: ImageLink) -> EyeImage:
        return self._images.get(link.key) or EyeImage.of(link)

    def has_image(self, link: ImageLink) -> bool:
        return link.key in self._images

    def refreshed(self, eye: Eye) -> Eye:
        """An eye as it was, in the same order and with the same runs, but with its images as they are now."""
        images = (self._images.get(image.link.key, image) for image in eye.images)
        return dataclasses.replace(eye, images=tuple(images))

    def with_eyes(self, *eyes: Eye) -> "Project":
        """With those of the same ids replaced, and the others added. One with nothing in it goes."""
        known = {eye.id: eye for eye in (*self.eyes, *eyes)}
        return dataclasses.replace(self, eyes=tuple(eye for eye in known.values() if eye.images or eye.pairs))

    def without_eye(self, eye_id: str) -> "Project":
        return self.with_eyes(Eye(eye_id))

    def with_image(self, image: EyeImage) -> "Project":
        """In every eye that has that file. One that only a pair still has comes back to that pair's eye."""
        if not self.has_image(image.link):
            owners = (eye for eye in self.eyes if any(image.link.key in pair.images for pair in eye.pairs))
            return self.with_eyes(*(eye.with_images([image]) for eye in owners))
        return self.with_eyes(
            *(
                dataclasses.replace(eye, images=(*eye.images[:at], image, *eye.images[at + 1 :]))
                for eye in self.eyes
                if (at := eye.index_of(image.link)) is not None
            )
        )

    def with_image_moved(self, link: ImageLink, source: Eye, target: Eye) -> "Project":
        return self.with_eyes(source.without([link]), target.with_images([self.image(link)]))

    def with_eyes_joined(self, source: Eye, target: Eye) -> "Project":
        joined = dataclasses.replace(target.with_images(source.images), pairs=(*target.pairs, *source.pairs))
        return self.with_eyes(Eye(source.id), joined)

    def with_pair(self, pair: Pair) -> "Project":
        """With the pair of that id replaced, or this one added."""
        eye, old = self.eye_of(pair.id), self.find(pair.id)
        if eye is None or old is None:
            return self.with_new_pairs([pair])
        if old.images != pair.images:
            is_all_of_it = len(eye.pairs) == 1 and all(image.link.key in old.images for image in eye.images)
            eye = dataclasses.replace(
                eye, images=tuple(each for each in eye.images if each.has_work or not is_all_of_it)
            )
            eye = eye.with_images(map(self.image, pair.links))
        return self.with_eyes(eye.with_pair(pair))

    def with_captures(self, of: Pair, captures: tuple[Capture, ...]) -> "Project":
        """Unless that pair has gone, or has other images by now."""
        pair = self.find(of.id)
        return (
            self.with_pair(dataclasses.replace(pair, captures=captures)) if pair and pair.images == of.images else self
        )

    def with_new_pairs(self, pairs: Iterable[Pair]) -> "Project":
        """Each joins the eye that has its reference, or else its floating image, or else is an eye of its own."""
        eyes = {eye.id: eye for eye in self.eyes}
        eye_by_image = {image.link.key: eye.id for eye in self.eyes[::-1] for image in eye.images}
        for pair in pairs:
            eye = next((eyes[eye_by_image[link.key]] for link in pair.links if link.key in eye_by_image), None) or Eye()
            eyes[eye.id] = eye.with_images(map(self.image, pair.links)).with_pair(pair)
            eye_by_image = {link.key: eye.id for link in pair.links} | eye_by_image
        return self.with_eyes(*eyes.values())

    def without_pair(self, pair_id: str) -> "Project":
        """An eye that was only this pair goes with it, unless something is marked on its images."""
        eye, pair = self.eye_of(pair_id), self.find(pair_id)
        if eye is None or pair is None:
            return self
        rest = tuple(each for each in eye.pairs if each is not pair)
        if not rest and all(image.link.key in pair.images and not image.has_work for image in eye.images):
            return self.without_eye(eye.id)
        return self.with_eyes(dataclasses.replace(eye, pairs=rest))

    def with_link(self, old: ImageLink, new: ImageLink) -> "Project":
        """For a file that has changed. Nobody has yet checked what it shows now."""
        image = self.image(old)
        unchecked = dataclasses.replace(image, corrections=dataclasses.replace(image.corrections, checked=False))
        return self.with_image(unchecked).with_links(lambda link: new if link.key == old.key else link)

    def relocated(self, old: Path, new: Path) -> "Project":
        """With one image found at a new place, and any other missing one that has moved along with it."""

        def follow(file: Path) -> str:
            if file == old:
                return str(new)
            if file.is_relative_to(old.parent) and not file.exists():
                beside = new.parent / file.relative_to(old.parent)
                return str(beside if beside.exists() else file)
            return str(file)

        return self.with_paths(follow)

    def with_paths(self, change: Callable[[Path], str]) -> "Project":
        def with_layers(image: EyeImage) -> EyeImage:
            layers = (
                dataclasses.replace(each, source=change(each.file)) if each.file else each for each in image.layers
            )
            return dataclasses.replace(image, layers=tuple(layers))

        eyes = (dataclasses.replace(eye, images=tuple(map(with_layers, eye.images))) for eye in self.eyes)
        return self.with_eyes(*eyes).with_links(
            lambda link: link if link.file is None else dataclasses.replace(link, path=change(link.file))
        )

    def with_links(self, change: Callable[[ImageLink], ImageLink]) -> "Project":
        def changed(eye: Eye) -> Eye:
            images = tuple(dataclasses.replace(image, link=change(image.link)) for image in eye.images)
            pairs = tuple(
                dataclasses.replace(
                    pair,
                    reference=pair.reference and change(pair.reference),
                    floating=pair.floating and change(pair.floating),
                )
                for pair in eye.pairs
            )
            return eye if (images, pairs) == (eye.images, eye.pairs) else Eye(eye.id, eye.name, images, pairs)

        return self.with_eyes(*map(changed, self.eyes))
