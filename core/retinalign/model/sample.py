"""The built-in pair and the built-in eye."""

from retinalign.images.modality import COLOUR
from retinalign.images.simulation import VISIT_DATES, simulated_truth
from retinalign.model.annotation import Annotation, now
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import SAMPLE_FUNDUS, SAMPLE_SLO, SAMPLE_VISITS, EyeImage, ImageLink


def sample_project_pair(seed: int | None = None) -> Pair:
    """With the transform that simulated it as its ground truth."""
    stamp, notes = now(), "The known transform of the simulated SLO."
    truth = Annotation("Simulator", stamp, stamp, "drag", dragged=simulated_truth(seed), approved=True, notes=notes)
    slo = ImageLink(SAMPLE_SLO if seed is None else f"{SAMPLE_SLO}:{seed}")
    return Pair(reference=ImageLink(SAMPLE_FUNDUS), floating=slo, annotations=(truth,))


def sample_eye() -> Eye:
    """The photograph, and autofluorescence that is simulated from it, with a lesion that grows over the visits."""
    photograph = EyeImage(ImageLink(SAMPLE_FUNDUS), "Sample photo", COLOUR, "L")
    visits = (
        EyeImage(link, link.name, "Simulated autofluorescence", "L", date)
        for link, date in zip(map(ImageLink, SAMPLE_VISITS), VISIT_DATES, strict=True)
    )
    return Eye(name="Sample (simulated)", images=(photograph, *visits))
