"""Aligning an eye of a project, and bringing what that found into the project as it is by then."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from retinalign.display.canvas import Canvas
from retinalign.errors import InputError
from retinalign.eyes.aligned import AlignedEye
from retinalign.eyes.links import Linkage
from retinalign.eyes.matching import Matcher, untried_parts
from retinalign.eyes.naming import shared_name
from retinalign.images.modality import modality_of
from retinalign.model.eye import Eye, Pair, new_id
from retinalign.model.image import EyeImage, ImageLink
from retinalign.model.project import Project
from retinalign.work import spread

Loader = Callable[[ImageLink], Canvas]


@dataclass(frozen=True)
class Findings:
    """`images` have their hashes and modalities. `others` are the images that are of other eyes, by a new eye's id."""

    eye_id: str
    images: tuple[EyeImage, ...] = ()
    pairs: tuple[Pair, ...] = ()
    others: dict[str, tuple[ImageLink, ...]] = field(default_factory=dict)
    problems: dict[ImageLink, str] = field(default_factory=dict)

    def applied(self, project: Project) -> Project:
        """Whatever the user has removed or moved meanwhile stays so."""
        if self.images and project.eye_of(self.eye_id):
            hashed = {image.link.key: image.link for image in self.images}
            project = project.with_links(lambda link: link if link.sha256 else hashed.get(link.key, link))
            for found in (each for each in self.images if not project.image(each.link).modality):
                project = project.with_image(dataclasses.replace(project.image(found.link), modality=found.modality))
        if (eye := project.eye_of(self.eye_id)) is None:
            return project
        for pair in self.pairs:
            if all(eye.index_of(link) is not None for link in pair.links):
                known = next((each for each in eye.pairs if each.images == pair.images), None)
                eye = eye.with_pair(dataclasses.replace(known, runs=(*known.runs, *pair.runs)) if known else pair)
        parted: list[Eye] = []
        for eye_id, links in self.others.items():
            keys = {link.key for link in links}
            images = tuple(image for image in eye.images if image.link.key in keys)
            pairs = tuple(pair for pair in eye.pairs if keys.issuperset(pair.images) and not pair.has_manual_work)
            name = shared_name(image.label for image in images)
            is_telling = name and not eye.title.startswith(name)
            parted.append(Eye(eye_id, name if is_telling else f"{eye.title} ({len(parted) + 2})", images, pairs))
            eye = eye.without(links)
        return project.with_eyes(eye, *parted)


def is_due(eye: Eye, unreadable: Collection[ImageLink] = ()) -> bool:
    """Whether it has images that have not been tried against the rest. The `unreadable` cannot be."""
    readable = {index for index, image in enumerate(eye.images) if image.link not in unreadable}
    return len(readable) > 1 and len(untried_parts(readable, eye.runs)) > 1


def align(eye: Eye, load: Loader) -> Findings:
    """Match the images that have not been. An unreadable image does not stop the rest."""
    problems: dict[ImageLink, str] = {}

    def described(image: EyeImage) -> EyeImage | None:
        try:
            prepared = load(image.link).prepared
        except InputError as error:
            problems[image.link] = str(error)
            return None
        link = dataclasses.replace(image.link, sha256=prepared.image.facts.sha256 if image.link.file else "")
        return dataclasses.replace(image, link=link, modality=image.modality or modality_of(prepared))

    matched = {eye.images[index].link for ends in eye.runs for index in ends}
    images = spread(lambda image: image if image.link in matched else described(image), eye.images)
    readable = dataclasses.replace(eye, images=tuple(filter(None, images)))
    links = [image.link for image in readable.images]
    if len(links) < 2:
        return Findings(eye.id, readable.images, problems=problems)
    runs = Matcher(len(links), lambda index: load(links[index]).prepared, readable.runs).run()
    fresh = {ends: run for ends, run in runs.items() if run is not readable.runs.get(ends)}
    pairs = tuple(Pair(new_id(), links[first], links[second], (run,)) for (first, second), run in fresh.items())
    # Later on, it is the user who has put them together.
    groups = Linkage(len(links), runs).groups[1:] if not eye.pairs else []
    others = {new_id(): tuple(links[index] for index in group) for group in groups if len(group) > 1}
    return Findings(eye.id, readable.images, pairs, others, problems)


def in_one_frame(eye: Eye, load: Loader) -> AlignedEye:
    """From its stored runs, without registering anything."""
    links = [image.link for image in eye.images]
    return AlignedEye(len(links), lambda index: load(links[index]), eye.runs)
