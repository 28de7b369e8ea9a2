"""Retinalign aligns a colour fundus photograph with a scanning laser ophthalmoscope (SLO) image of the same eye.

    result = retinalign.register("fundus.jpg", "slo.png")
    result.verdict, result.transform([[10, 20]])

The public names are listed in `__init__.pyi`, and each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
