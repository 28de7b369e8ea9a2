"""Carrying values between the types of the program and those of the stored format, by their fields' names."""

import dataclasses
from typing import Any

from retinalign.density import estimator
from retinalign.display import canvas
from retinalign.geometry import landmarks, mapping, spline, thin_plate, transform
from retinalign.images import hiding, image, region
from retinalign.model import annotation, eye, mark, project
from retinalign.model import image as eye_image
from retinalign.registration import capture, error_map, matches, result, settings, trace, verdict
from retinalign.storage import schema

_VALUE_TYPES: dict[type, type] = {
    schema.Polynomial: transform.Transform,
    schema.Grid: spline.SplineGrid,
    schema.LocalField: spline.SplineField,
    schema.ThinPlate: thin_plate.ThinPlate,
    schema.Chain: mapping.Chain,
    schema.Inverse: mapping.Inverse,
    schema.ErrorMap: error_map.ErrorMap,
    schema.Matches: matches.Matches,
    schema.Survey: verdict.Survey,
    schema.Assessment: verdict.Assessment,
    schema.Region: region.Region,
    schema.Settings: settings.Settings,
    schema.ImageFacts: image.ImageFacts,
    schema.Bins: estimator.Bins,
    schema.Stage: trace.Stage,
    schema.Trace: trace.Trace,
    schema.Run: result.Run,
    schema.Attempt: capture.Attempt,
    schema.Capture: capture.Capture,
    schema.Landmark: landmarks.Landmark,
    schema.Annotation: annotation.Annotation,
    schema.ImageLink: eye_image.ImageLink,
    schema.Pair: eye.Pair,
    schema.Look: canvas.Look,
    schema.Corrections: hiding.Corrections,
    schema.LayerLink: eye_image.LayerLink,
    schema.Mark: mark.Mark,
    schema.EyeImage: eye_image.EyeImage,
    schema.Eye: eye.Eye,
    schema.Place: project.Place,
}
_STORED_TYPES = {value: stored for stored, value in _VALUE_TYPES.items()}


def to_stored(value: object) -> Any:
    return _converted(value, _STORED_TYPES)


def from_stored(stored: object) -> Any:
    return _converted(stored, _VALUE_TYPES)


def _converted(source: object, counterparts: dict[type, type]) -> Any:
    if isinstance(source, tuple) and source and dataclasses.is_dataclass(source[0]):
        return tuple(_converted(each, counterparts) for each in source)
    if not dataclasses.is_dataclass(source):
        return source
    kind = counterparts[type(source)]
    # A mapping's kind is its type in the program.
    names = [field.name for field in dataclasses.fields(kind) if field.name != "kind" or hasattr(source, "kind")]
    return kind(**{name: _converted(getattr(source, name), counterparts) for name in names})
