"""The library takes what a script would pass it, and survives its surroundings."""

import os
import subprocess
import sys
from concurrent.futures import Executor, Future

import numpy as np
import pytest

import retinalign as ra
from support import texture


def test_masked_pixels_have_no_effect():
    values, mask = texture(0).astype(float), texture(1) > 60
    scores = [
        ra.similarity(np.where(mask, values, fill), values, estimator="fixed:32", mask=mask)
        for fill in (-9999, 100, np.nan)
    ]
    scores.append(
        ra.similarity(
            np.ma.array(np.where(mask, values, 1e9), mask=~mask), np.ma.array(values, mask=~mask), estimator="fixed:32"
        )
    )
    counts = np.histogram(values[mask], 32)[0]
    shares = counts[counts > 0] / counts.sum()
    assert scores == pytest.approx([-shares @ np.log2(shares)] * 4, abs=0.02)


def test_landmarks_may_be_lists_or_arrays(tmp_path):
    rows = np.array([[11, 22, 1, 2], [110, 25, 100, 5], [15, 120, 5, 100]])
    for landmarks in (rows, rows.tolist(), [ra.Landmark(row[:2], list(row[2:])) for row in rows]):
        assert ra.fit_landmarks(landmarks).transform([0, 0]) == pytest.approx((10, 20))
    ra.write_landmarks(tmp_path / "marks.csv", rows)
    assert ra.read_landmarks(tmp_path / "marks.csv")[0] == ra.Landmark((11, 22), (1, 2))
    with pytest.raises(ra.RetinalignError, match="four numbers"):
        ra.fit_landmarks(rows[:, :3])


def test_cross_takes_arrays_and_single_values():
    crossed = ra.cross(seed=np.arange(3), estimator="sturges", pyramid=False, angle_range=(-2, 2))
    assert crossed == tuple(
        ra.Settings.of(seed=seed, estimator="sturges", pyramid=False, angle_range=(-2, 2)) for seed in range(3)
    )


def test_assess_takes_a_matrix(sample, result):
    assert ra.assess(result.reference, result.floating, sample.truth.matrix).verdict == "reliable"


def in_another_process(script, **environment):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_process_frees_what_it_has_worked_on():
    script = """
import os, time, weakref, numpy as np
from retinalign.work import spread
spread(time.sleep, [0.01] * 99)
if os.fork():
    os.wait()
else:
    image = np.zeros(3)
    watcher = weakref.ref(image)
    spread(image.__getitem__, range(3))
    del image
    print(any(time.sleep(0.01) or watcher() is None for _ in range(500)))
"""
    assert in_another_process(script) == "True\n"


def test_kernels_run_whatever_has_become_of_their_cache(tmp_path):
    script = (
        "import numpy as np; from retinalign.images.filters import split_missing as f; print(f(np.ones(2))[1].sum())"
    )
    assert in_another_process(script, NUMBA_CACHE_DIR=str(tmp_path)) == "2.0\n"
    stored = list((tmp_path / f"kernels-{ra.__version__}").rglob("*.nb?"))
    for path in stored:
        path.write_bytes(b"")
    assert in_another_process(script, NUMBA_CACHE_DIR=str(tmp_path)) == "2.0\n"
    assert [path.stat().st_size > 0 for path in stored] == [True, True]
    assert in_another_process(script, NUMBA_CACHE_DIR=str(stored[0])) == "2.0\n"


def test_a_kernel_that_was_stored_for_other_types_is_not_run(tmp_path):
    script = """
import numpy as np
from retinalign.images.filters import blur
print([round(float(blur(np.ones((9, 9), kind), 1).sum())) for kind in (np.float32, np.float64)])
"""
    assert in_another_process(script, NUMBA_CACHE_DIR=str(tmp_path)) == "[81, 81]\n"
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert in_another_process(script, NUMBA_CACHE_DIR=str(tmp_path)) == "[81, 81]\n"


class LostCluster(Executor):
    def __init__(self, cancels):
        self.cancels = cancels

    def submit(self, *_):
        if not self.cancels:
            raise Exception("Tried sending message after closing.")
        (future := Future()).cancel()
        return future


@pytest.mark.parametrize("cancels", [False, True])
def test_a_lost_cluster_is_one_sentence(cancels, tmp_path):
    with pytest.raises(ra.RetinalignError, match="cluster or executor was lost"):
        ra.run_study(ra.simulated_pairs(1), tmp_path, executor=LostCluster(cancels))
