import dataclasses
import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import retinalign as ra
from retinalign.errors import ConflictError
from retinalign.model.annotation import Annotation
from retinalign.model.eye import Pair
from retinalign.model.image import ImageLink
from retinalign.model.project import Project
from retinalign.storage.landmark_files import landmark_bytes
from retinalign.study.pairs import read_manifest
from support import project_of, texture, vol_bytes

FIXTURE = Path(__file__).parents[1] / "fixtures" / "version-1.retinalign"
STAMP = "2027-01-01T10:00:00+00:00"
MARKS = (ra.Landmark((1.5, 2.25), (3.0, 4.0)), ra.Landmark((1100.5, 20.0), (-0.25, 40.0)))
CLEAN = "reference_x,reference_y,floating_x,floating_y\n1.5,2.25,3,4\n1100.5,20,-0.25,40\n"


def read(tmp_path, text):
    (tmp_path / "marks.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ra.read_landmarks(tmp_path / "marks.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("_x", " X (px)"),
        "Left eye, visit 2\n\n" + CLEAN.replace("4\n", "4\n,,,\n\n"),
        'Floating Y,note,FLOATING_X,Reference X,reference y\n4,a,3,"1,5","2,25"\n40,,"-0,25","1100,5",20\n',
        "1.5 2.25 3 4\n1.1005e3   20 -0.25 40\n",
    ],
)
def test_landmarks_read_alike_as_spreadsheets_save_them(text, tmp_path):
    assert read(tmp_path, text) == MARKS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("20,", "twenty,"), "line 3: 'twenty' is not a plain number"),
        (CLEAN.replace(",40", ""), "line 3: it has too few cells"),
        (CLEAN.replace(",4\n", ",\n"), "line 2: a point has only one"),
        (CLEAN.replace(".", ","), "line 2: it has more cells"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5"), "line 2: '1,5' has another decimal mark"),
        ("reference_x;reference_y;floating_x;floating_y\n1.100;2;3;4\n", "thousands"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "Excel 97"),
        (b"PK\3\4" + bytes(99), "not an Excel workbook"),
        (CLEAN.replace("floating_x", "floating_x (mm)"), "line 1: .* is not in pixels"),
        ("x,y\n1,2\n", "holds no landmarks"),
    ],
)
def test_an_unclear_table_names_the_line_and_the_cause(text, message, tmp_path):
    with pytest.raises(ra.RetinalignError, match=f"marks.csv.*{message}"):
        read(tmp_path, text)


def test_bigwarp_has_the_moving_point_first_and_keeps_unplaced_points(tmp_path):
    text = '"Pt-0","true","3.0","4.0","1.5","2.25"\r\n"\'=A1","false","7.0","8.0","Infinity","Infinity"\r\n'
    marks = (ra.Landmark((1.5, 2.25), (3, 4), name="Pt-0"), ra.Landmark(None, (7.0, 8.0), False, "=A1"))
    assert read(tmp_path, text) == marks
    assert landmark_bytes(read(tmp_path, text), "bigwarp").decode() == text


@pytest.mark.parametrize("kind", ["retinalign", "fire"])
def test_other_formats_hold_only_the_usable_pairs(kind, tmp_path):
    ra.write_landmarks(tmp_path / "out", (*MARKS, ra.Landmark((1, 1)), ra.Landmark((1, 1), (2, 2), False)), kind)
    assert ra.read_landmarks(tmp_path / "out") == MARKS


def test_a_manifest_reads_alike_as_spreadsheets_save_it(tmp_path):
    (tmp_path / "a.csv").write_text("name,reference,floating,scale\n007,in/a.png,in/b.png,0.5\nb,in/a.png,in/b.png,\n")
    (tmp_path / "b.csv").write_text(
        "\ufeffCohort 1;;;\n\nScale;Floating; NAME ;Reference\n0,5;in\\b.png;007;in\\a.png\n;;;\n;in/b.png;;in/a.png\n",
        "utf-8",
    )
    clean = read_manifest(tmp_path / "a.csv")
    assert read_manifest(tmp_path / "b.csv") == clean
    assert (clean[0].name, clean[0].scale, clean[0].floating.file) == ("007", 0.5, tmp_path / "in" / "b.png")


@pytest.fixture
def project(result, files):
    links = [ImageLink(str(path)).with_present_hash() for path in files]
    note = Annotation("Zoë", STAMP, STAMP, landmarks=(*MARKS, ra.Landmark((5, 5))), notes='line\n"two" [\n1,\n2]')
    return project_of(Pair("one", *links, (result.run,), (note,)), Pair("two", links[0]))


def test_saving_and_opening_changes_nothing_and_a_moved_folder_opens(project, tmp_path, tmp_path_factory):
    ra.write_project(tmp_path / "work" / "a.retinalign", project)
    assert ra.read_project(tmp_path / "work" / "a.retinalign")[0] == project
    assert (
        json.loads((tmp_path / "work" / "a.retinalign").read_bytes())["eyes"][0]["pairs"][0]["floating"]["path"]
        == "../eye_slo.png"
    )
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "copy")
    link = ra.read_project(moved / "work" / "a.retinalign")[0].pairs[0].floating
    assert link.file == moved / "eye_slo.png"
    assert link.matches(link.load().facts.sha256)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:300], "not valid JSON"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer Retinalign"),
        (lambda text: text.replace('"scott"', "7"), "damaged at eyes.0.pairs.0.runs.0.settings"),
        (lambda text: text.replace("+00:00", "!00:00"), "damaged"),
        (lambda text: "[]", "not a Retinalign project"),
    ],
)
def test_a_project_that_cannot_be_opened_says_why(change, message, tmp_path):
    (tmp_path / "bad.retinalign").write_text(change(FIXTURE.read_text()))
    with pytest.raises(ra.RetinalignError, match=f"bad.retinalign .*{message}"):
        ra.read_project(tmp_path / "bad.retinalign")


@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("replace", errno.EACCES)])
def test_a_failed_save_leaves_the_old_file_and_no_litter(call, code, project, tmp_path, monkeypatch):
    path = tmp_path / "saves" / "a.retinalign"
    origin, before = ra.write_project(path, project), path.read_bytes()

    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(ra.RetinalignError, match=f"a.retinalign could not be written.*{os.strerror(code)}"):
        ra.write_project(path, Project(), origin)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_project_changed_by_another_window_is_not_replaced(project, tmp_path):
    path = tmp_path / "a.retinalign"
    origin = ra.write_project(path, project)
    theirs = project.without_pair("two")
    ra.write_project(path, theirs, origin)
    with pytest.raises(ConflictError, match="another window"):
        ra.write_project(path, Project(), origin)
    assert ra.read_project(path)[0] == theirs


def test_relocating_one_image_finds_its_neighbours(project, files, tmp_path):
    (tmp_path / "new").mkdir()
    moved = [path.rename(tmp_path / "new" / path.name) for path in files]
    assert set(project.relocated(files[0], moved[0]).files) == set(moved)


def test_ground_truth_prefers_approved_and_then_recent():
    def note(name, day, approved):
        return Annotation(name, STAMP, f"2027-01-0{day}T10:00:00+00:00", landmarks=MARKS, approved=approved)

    notes = (note("old", 1, True), note("new", 2, True), note("draft", 3, False))
    assert Pair(annotations=notes).ground_truth.annotator == "new"
    assert Pair(annotations=(dataclasses.replace(notes[0], landmarks=MARKS[:1]),)).ground_truth is None


def damaged_copies(content, seed):
    """Every truncation, then 1,500 copies with a few bytes changed, dropped or repeated."""
    yield from (content[:length] for length in range(len(content)))
    random = np.random.default_rng(seed)
    for _ in range(1500):
        changed = bytearray(content)
        for at in random.integers(0, 100 if content.startswith(b"HSF") else len(content), random.integers(1, 4)):
            choices = [
                bytes([random.integers(256)]),
                bytes([random.choice(list(b'0123456789-.,;"e\n '))]),
                b"",
                b"9" * 12,
            ]
            changed[at : at + 1] = choices[random.integers(len(choices))]
        yield bytes(changed)


@pytest.mark.parametrize(
    ("content", "reader"),
    [
        pytest.param(vol_bytes(texture(0, (32, 32))), ra.load_image, id="vol"),
        pytest.param(
            FIXTURE.read_bytes(),
            lambda path: [pair.ground_truth for pair in ra.read_project(path)[0].pairs],
            id="project",
        ),
        *(
            pytest.param(landmark_bytes(MARKS, kind), lambda path: ra.fit_landmarks(ra.read_landmarks(path)), id=kind)
            for kind in ("retinalign", "bigwarp", "fire")
        ),
        pytest.param(b"name,reference,floating,scale\na,b.png,c.png,0.5\n", ra.find_pairs, id="manifest"),
    ],
)
def test_damaged_input_gives_a_result_or_our_own_error(content, reader, tmp_path):
    outcomes = set()
    for copy in damaged_copies(content, 0):
        (tmp_path / "input").write_bytes(copy)
        try:
            reader(tmp_path / "input")
            outcomes.add("read")
        except ra.RetinalignError as error:
            assert "input" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_name_that_json_cannot_hold_is_refused_before_it_enters_a_project():
    with pytest.raises(ra.RetinalignError, match="rename the file"):
        ImageLink("M\udcfcller.jpg")


def test_a_stray_click_does_not_cost_a_dragged_ground_truth():
    dragged = Annotation("A", STAMP, STAMP, "drag", dragged=ra.Transform.from_matrix(np.eye(3)))
    assert dragged.with_point("reference", (5, 5)).transform == dragged.dragged
    assert dragged.with_landmarks(MARKS).transform == ra.fit_landmarks(list(MARKS)).transform
