"""Bringing the JSON of an earlier format up to the present one. Nothing is dropped."""

import re
from typing import Any

from retinalign.model.image import EyeImage, ImageLink

Json = dict[str, Any]

_STAGE_KINDS = {"Preparing": "prepare", "Matching": "vessels", "Maximising": "global", "Minimising": "global"}
_LEVELS = {"quarter size": 4, "half size": 2, "full size": 1}


def from_version_1(document: Json) -> None:
    """Change a project, a result or a study's run in place."""
    pairs = document.get("pairs", [])
    for run in [document["run"]] if "run" in document else [run for pair in pairs for run in pair.get("runs", [])]:
        _migrate_run(run)
    for annotation in (annotation for pair in pairs for annotation in pair.get("annotations", [])):
        _name_kind(annotation.get("dragged"))
    if "pairs" in document:
        document["eyes"] = _as_eyes(document.pop("pairs"))
    document["version"] = 2


def _as_eyes(pairs: list[Json]) -> list[Json]:
    """Pairs that share an image are of one eye."""
    eyes: list[Json] = []
    eye_by_image: dict[object, Json] = {}
    for pair in pairs:
        links = {(link["path"], link["frame"] or 0): link for link in (pair["reference"], pair["floating"]) if link}
        if (eye := next((eye_by_image[key] for key in links if key in eye_by_image), None)) is None:
            eyes.append(eye := {"id": f"eye-{pair['id']}", "name": "", "images": {}, "pairs": []})
        eye["pairs"].append(pair)
        for key, link in links.items():
            eye_by_image.setdefault(key, eye)
            eye["images"].setdefault(key, {"link": link, "label": EyeImage.of(ImageLink(link["path"])).label})
    return [eye | {"images": list(eye["images"].values())} for eye in eyes]


def _migrate_run(run: Json) -> None:
    for polynomial in (run["transform"], run["anchor"], run["settings"]["start"]):
        _name_kind(polynomial)
    run["settings"]["local"] = False
    run["assessment"] |= {"unconfirmed": False, "survey": None}
    # Version 1 told stages apart by their names alone.
    for stage in run["trace"]["stages"]:
        name = stage["name"]
        evaluations = re.search(r"([\d,]+) evaluations", name)
        stage["kind"] = "check" if name == "Checking" else _STAGE_KINDS.get(name.split(" ")[0], "search")
        stage["level"] = next((level for words, level in _LEVELS.items() if words in name), None)
        stage["evaluations"] = evaluations and int(evaluations[1].replace(",", ""))
        stage["base"] = None


def _name_kind(transform: object) -> None:
    if isinstance(transform, dict):
        transform["kind"] = "polynomial"
