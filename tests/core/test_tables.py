"""Manifests, points, grids and landmarks, as Excel, pandas, R and Fiji write them."""

import csv
import dataclasses

import numpy as np
import openpyxl
import pytest
import tifffile

import retinalign as ra
from retinalign.geometry.transform import IDENTITY
from support import texture, write_dicom

MANIFEST = [("name", "reference", "floating", "scale"), ("Müller’s", "Müller_cf.jpg", "ir.png", 1.234)]


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "xlsx"])
def test_a_manifest_reads_alike_however_excel_saved_it(encoding, tmp_path):
    if encoding == "xlsx":
        workbook(tmp_path / "pairs.xlsx", MANIFEST)
    else:
        mark = "\t" if encoding == "utf-16" else ","
        (tmp_path / "pairs.txt").write_text("\r\n".join(mark.join(map(str, row)) for row in MANIFEST), encoding)
    (pair,) = ra.find_pairs(next(tmp_path.glob("pairs.*"))).pairs
    assert (pair.name, pair.reference.name, pair.floating.name, pair.scale) == MANIFEST[1]


def moved(result, tmp_path, text, name="points.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    ra.warp_file(dataclasses.replace(result.run, transform=IDENTITY), tmp_path / name, tmp_path / "moved.csv")
    with (tmp_path / "moved.csv").open(encoding="utf-8", newline="") as lines:
        return [{key: cell for key, cell in row.items() if key != "error_px"} for row in csv.DictReader(lines)]


@pytest.mark.parametrize(
    ("text", "name", "others"),
    [
        (" ,Label,Mean,X,Y\n1,=a,-3.5,200.5,210\n", "a.csv", {"": "1", "Label": "'=a", "Mean": "-3.5"}),
        (" ,Area,XM,YM\n1,12,200.5,210\n", "a.csv", {"": "1", "Area": "12"}),
        (" \tArea\tX\tY\n1\t12\t200.5\t210\n", "a.xls", {"": "1", "Area": "12"}),
        ("X (px),Y [pixels],Depth (µm),error_px\n200.5,210,7,9\n", "a.csv", {"Depth (µm)": "7"}),
    ],
)
def test_points_carry_their_other_columns(text, name, others, result, tmp_path):
    assert moved(result, tmp_path, text, name) == [{"x": "200.5", "y": "210.0", **others}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y\na,1,2\nTotal,1,2\n", "line 3: 'Total' looks like a summary"),
        (" ,Label,X,Y\n1,a,1,2\n2,Mean,1,2\n3,SD,0,0\n", "line 3: 'Mean' looks like a summary"),
        ("name,x,y\na,1,2\nchecked by AB\n", "line 3: it has too few cells"),
        ("1.5,2\n3,9\n", "two columns and no header"),
        ("X (mm),Y (mm)\n1,2\n", "line 1: the column 'X .mm.' is not in pixels"),
        ("Area,Mean\n1,2\n3,4\n", "neither a grid of numbers nor a table with the columns x and y"),
    ],
)
def test_points_in_doubt_are_refused_with_their_line(text, cause, result, tmp_path):
    with pytest.raises(ra.RetinalignError, match=f"points.csv.*{cause}"):
        moved(result, tmp_path, text)


ROWS = ["1.5,2.0,3.0", "4.0,,6.0", "7.0,8.0,9.0"]


@pytest.mark.parametrize(
    ("header", "index"),
    [
        (None, None),
        (",0,1,2", "012"),
        ("0,1,2", None),
        ("10,11,12", None),
        ("0,0,1,2", "012"),
        (None, "012"),
        ('"","V1","V2","V3"', "123"),
        ("V1,V2,V3", "123"),
        ("V1,V2,V3", None),
        ("y\\x,0.1,0.2,0.3", ("0.1", "0.2", "0.3")),
    ],
)
def test_a_grid_reads_alike_with_and_without_labels(header, index, tmp_path):
    rows = [f"{label},{row}" for label, row in zip(index, ROWS, strict=True)] if index else ROWS
    (tmp_path / "grid.csv").write_text("\n".join([*[header] * bool(header), *rows]))
    expected = [[1.5, 2, 3], [4, np.nan, 6], [7, 8, 9]]
    assert np.array_equal(ra.read_layer(tmp_path / "grid.csv").pixels, expected, equal_nan=True)


@pytest.mark.parametrize("text", ["1,2,\n3,4,\n", "1,2\n3,4\n,\n,\n"])
def test_blanks_at_the_end_of_a_grid_count_only_if_they_give_its_image_the_right_shape(text, tmp_path):
    (tmp_path / "grid.csv").write_text(text)
    assert ra.read_layer(tmp_path / "grid.csv", covers=(300, 300)).pixels.tolist() == [[1, 2], [3, 4]]
    whole = (text.count("\n"), text.split()[0].count(",") + 1)
    assert ra.read_layer(tmp_path / "grid.csv", covers=whole).shape == whole
    with pytest.raises(ra.RetinalignError, match="ends in blank rows or columns"):
        ra.read_layer(tmp_path / "grid.csv")


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"1" 5.5 6\n"2" 7 8\n',
        "x\ty\tnote\n1\t5.5\t6\t\n2\t7\t8\t\n",
        "# x,y\n5.5,6\n# a remark, in passing\n7,8\n",
        "name,x,y\n# 1,5.5,6\n# 2,7,8\n",
        "index,axis-0,axis-1\n0,6,5.5\n1,8,7\n",
    ],
)
def test_points_read_alike_from_r_numpy_and_napari(text, result, tmp_path):
    assert [(row["x"], row["y"]) for row in moved(result, tmp_path, text)] == [("5.5", "6.0"), ("7.0", "8.0")]


def test_a_ramp_is_data_and_a_first_row_that_may_be_either_is_refused(tmp_path):
    (tmp_path / "ramp.csv").write_text("0,1,2\n" * 3)
    assert ra.read_layer(tmp_path / "ramp.csv").shape == (3, 3)
    (tmp_path / "unclear.csv").write_text("0,1,2\n5,5,5\n5,5,5\n")
    with pytest.raises(ra.RetinalignError, match="line 1: the first row may be labels or values"):
        ra.read_layer(tmp_path / "unclear.csv")


MARKS = tuple(ra.Landmark((x + 9, y - 7), (x, y), name="a") for x, y in ((60.5, 50), (330, 70), (200, 260.25)))


def bigwarp(path, fundus_unit, slo_unit):
    rows = [("a", "true", *np.multiply(m.floating, slo_unit), *np.multiply(m.reference, fundus_unit)) for m in MARKS]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def numbers(landmarks):
    return np.array([(*mark.reference, *mark.floating) for mark in landmarks])


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"resolution": (300, 300), "resolutionunit": "inch"}, 1 / 300),
        ({"resolution": (800, 800), "resolutionunit": "centimeter"}, 1 / 800),
        ({"resolution": (1 / 12, 1 / 12), "imagej": True, "metadata": {"unit": "um"}}, 12),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, 1),
    ],
)
def test_bigwarps_units_are_converted_both_ways(options, unit, tmp_path):
    tifffile.imwrite(tmp_path / "fundus.tif", texture(0, (300, 400)), **options)
    write_dicom(tmp_path / "slo.dcm", texture(1, (300, 400)), PixelSpacing=[0.02, 0.01])
    images = ra.load_image(tmp_path / "fundus.tif"), ra.load_image(tmp_path / "slo.dcm")
    for units in ((unit, (0.01, 0.02)), (1, 1)):  # as Fiji saves them, and as version 1 did
        assert numbers(ra.read_landmarks(bigwarp(tmp_path / "in.csv", *units), images)) == pytest.approx(numbers(MARKS))
    ra.write_landmarks(tmp_path / "out.csv", MARKS, "bigwarp", images=images)
    written = np.loadtxt(tmp_path / "out.csv", delimiter=",", quotechar='"', usecols=(4, 5, 2, 3))
    assert written == pytest.approx(numbers(MARKS) * (unit, unit, 0.01, 0.02))


@pytest.mark.parametrize("spacing", ["no images", None, (0.9, 0.9)])
def test_bigwarps_units_are_refused_where_they_are_in_doubt(spacing, tmp_path):
    images = None if spacing == "no images" else (ra.Image(texture(0, (300, 400)), imagej_spacing=spacing),) * 2
    path = bigwarp(tmp_path / "in.csv", 1, 0.9 if spacing == (0.9, 0.9) else 0.01)
    with pytest.raises(ra.RetinalignError, match=r"in\.csv may give the .* in a unit of length"):
        ra.read_landmarks(path, images)


def test_fires_own_folders_are_matched_and_names_keep_their_case(tmp_path):
    for name in ("Images/P01_1.jpg", "Images/P01_2.jpg", "Ground Truth/control_points_P01_1_2.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    pairing = ra.find_pairs(tmp_path)
    assert [(pair.name, pair.landmarks.name) for pair in pairing.pairs] == [("P01", "control_points_P01_1_2.txt")]
    assert pairing.unmatched == ()
