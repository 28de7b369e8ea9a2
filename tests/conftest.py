import contextlib
import errno
import os
from pathlib import Path

# Set before Qt and numba are imported. Many desktops get numba's workqueue layer, which two threads can crash.
os.environ["QT_QPA_PLATFORM"] = "offscreen"
if os.name == "nt":  # there, offscreen Qt finds no fonts by itself, and draws every letter as a wide box
    os.environ["QT_QPA_FONTDIR"] = str(Path(os.environ["WINDIR"], "Fonts"))
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import imageio.v3 as iio
import pytest
from hypothesis import HealthCheck, settings

import retinalign as ra
from retinalign import additions
from retinalign.images.simulation import simulate_pair, view_transform
from support import Wobble
from visits import Visits

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sample():
    pair = ra.sample_pair()
    before = [(image, image.pixels.copy()) for image in (pair.fundus, pair.slo)]
    yield pair
    for image, pixels in before:
        assert (image.pixels == pixels).all(), f"A test drew on {image.name}, which all tests share"


@pytest.fixture(scope="session")
def result(sample):
    return ra.register(sample.fundus, sample.slo)


@pytest.fixture(scope="session")
def wobbly():
    """A scan during which the eye wandered by 8 px, which no polynomial follows."""
    return simulate_pair(Wobble().then(view_transform((330, 0), 3, 28)))


@pytest.fixture(scope="session")
def local_result(wobbly, result):
    return ra.register(result.reference, wobbly.slo)


@pytest.fixture
def files(sample, tmp_path):
    """The sample pair on disk."""
    fundus, slo = tmp_path / "eye_fundus.bmp", tmp_path / "eye_slo.png"
    iio.imwrite(fundus, sample.fundus.pixels)
    iio.imwrite(slo, sample.slo.pixels)
    return fundus, slo


@pytest.fixture(scope="session")
def visits():
    return Visits()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RETINALIGN_DATA"):
        pytest.skip("RETINALIGN_DATA does not name the real images")
    return Path(os.environ["RETINALIGN_DATA"])


@pytest.fixture
def held_open(monkeypatch):
    """Keeps a file open as a viewer does. Other systems are made to refuse what Windows then refuses."""

    def refusing(call, held):
        def refuse(*paths, **options):
            if any(held.is_relative_to(path) for path in paths):
                error = PermissionError(errno.EACCES, "Permission denied")
                error.winerror = 32
                raise error
            return call(*paths, **options)

        return refuse

    @contextlib.contextmanager
    def hold(path):
        with path.open("rb"), monkeypatch.context() as patch:
            for name in () if os.name == "nt" else ("rename", "replace", "unlink"):
                patch.setattr(os, name, refusing(getattr(os, name), path))
            yield

    return hold


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINALIGN_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def no_added_methods(monkeypatch):
    monkeypatch.setattr(additions, "_added", {})
