"""Retinalign aligns a colour fundus photograph with a scanning laser ophthalmoscope (SLO) image of the same eye.

    result = retinalign.register("fundus.jpg", "slo.png")
    result.verdict, result.transform([[10, 20]])
"""

from retinalign.errors import RetinalignError
from retinalign.geometry.transform import Transform
from retinalign.images.image import Image
from retinalign.images.loading import load_image
from retinalign.images.prepared import Region
from retinalign.registration.pipeline import assess, register
from retinalign.registration.result import Result
from retinalign.registration.settings import Settings
from retinalign.registration.verdict import Verdict
from retinalign.scoring.direct import bin_count, joint_distribution, similarity, similarity_surface
from retinalign.version import __version__
