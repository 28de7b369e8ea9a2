"""The scripts in docs/examples run as they are, and print what they set out to show."""

import math
import re
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def output_of(capsys):
    def run(name):
        runpy.run_path(str(FOLDER / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_align_pair(output_of):
    text = output_of("align_pair.py")
    points = re.findall(r"within (\S+) px; the true error is (\S+) px", text)
    assert text.startswith("reliable")
    assert [float(error) <= float(radius) < 3 for radius, error in points] == [True] * 3


def test_measure_area(output_of, sample):
    text = output_of("measure_area.py")
    radius_mm = 95 * 0.0113 / sample.truth.scale_at((0, 0))
    assert "3 reliable" in text
    # The area is printed to two decimals, and a 60-gon is 0.2% smaller than its circle.
    assert float(re.search(r"covers (\S+)", text)[1]) == pytest.approx(math.pi * radius_mm**2, rel=0.01)


def test_compare_rules(output_of):
    success = {name: int(share) for name, share in re.findall(r"(\S+): (\d+)%", output_of("compare_rules.py"))}
    assert success["fixed:256"] < 50 < min(success["scott"], success["sturges"])


def test_own_rule(output_of):
    text = output_of("own_rule.py")
    assert f"rice gives the SLO {math.ceil(2 * 384 ** (2 / 3))} bins" in text
    assert "Rice, simplex, affine: reliable" in text
