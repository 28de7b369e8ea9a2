"""The examples in the docs run as they are written, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

import retinalign as ra
from retinalign.registration.choices import all_choices
from retinalign_app.cli import main
from support import write_dicom

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    return [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("retinalign ") and "$" not in line
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or commands(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iio.imwrite("fundus.png", sample.fundus.pixels[:960, :720], compress_level=1)
    iio.imwrite("slo.png", sample.slo.pixels)
    write_dicom("slo.dcm", sample.slo.pixels, PixelSpacing=[0.012, 0.012], ImagePositionPatient=[5, 9, 2])
    np.save("topography.npy", np.ones((96, 96)))
    Path("points.csv").write_text("x,y\n10,20\n")
    Path("pairs.csv").write_text("reference,floating,landmarks\nfundus.png,slo.png,landmarks.csv\n")
    ra.write_landmarks(
        "landmarks.csv", [ra.Landmark(tuple(sample.truth(at)), at) for at in ((9, 9), (300, 20), (50, 350))]
    )
    exec("\n".join(blocks(page, "python")), names := {"__name__": "__main__"})
    if page.name == "files.md":
        theirs, ours = names["sitk"].GetArrayFromImage(names["registered"]), iio.imread("for-itk/registered.tif")
        assert np.abs(theirs - ours.astype(float))[ours > 0].mean() < 1
    assert [main(shlex.split(line)[1:]) for line in commands(page)] == [0] * len(commands(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_method_is_defined():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("methods*.md"))
    names = [
        choice.name.split(":")[0]
        for setting in ("preset", "estimator", "measure", "optimizer", "model")
        for choice in all_choices()[setting]
    ]
    assert [name for name in names if f"`{name}" not in text] == []
