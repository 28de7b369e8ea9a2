"""From files to eyes, and the edits of an eye."""

import datetime
import itertools
import shutil

import imageio.v3 as iio
import pytest

import retinalign as ra
from retinalign.eyes.cache import ImageCache
from retinalign.eyes.grouping import added_to, group_files
from retinalign.file_systems import file_names
from retinalign.model.annotation import Annotation
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage, ImageLink
from retinalign.model.project import Project
from support import texture, write_dicom

SEEDS = itertools.count()


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        iio.imwrite(folder / name, texture(next(SEEDS), (96, 96)))


def grouped(folder):
    return {eye.title: [image.link.name for image in eye.images] for eye in group_files([folder])[0]}


@pytest.mark.parametrize(
    "expected",
    [
        {
            "1002 OD": ["1002_OD_cf.png", "1002_OD_ir_repeat.png"],
            "1002 OS": ["1002_OS_cf.png"],
            "1017 OD": ["1017_od_faf.png"],
        },
        {"Smith OD": ["Smith/right/visit2.png", "Smith/right/visit10.png"], "Smith OS": ["Smith/left/visit1.png"]},
        {"p1": ["p1/2024-03-04/ir.png", "p1/20250113/cf.png"], "p2": ["p2/2024-03-04/ir.png"]},
        {"P1 OD": ["P1_OD_001.png", "P1_OD_002.png"], "M01 OS": ["M01_OS_v1.png"], "M02 OS": ["M02_OS_v1.png"]},
        {
            "Clinic 1 OD": ["Clinic_OD_1_cf.png", "Clinic_OD_1_ir.png"],
            "Clinic 2 OD": ["Clinic_OD_2_cf.png", "Clinic_OD_2_ir.png"],
        },
        {"Le OD": ["Le_RE_20Jul2021.png", "Le RE FFA 03.11.2023.png", "Le_RE_03-04-2020.png"]},
        {"Ng OD": ["2020/FAF/Ng_OD.png", "2021/FAF/Ng_OD.png"], "Day OD": ["2020/FAF/Day_OD.png"]},
        {"7 OS": ["7/OS/DSC0041.png", "7/OS/scan of Tuesday.png"], "8 OS": ["8/OS/DSC0042.png"]},
    ],
)
def test_names_and_folders_give_the_eyes_and_the_order_of_their_visits(expected, tmp_path):
    write(tmp_path, *itertools.chain(*expected.values()))
    assert grouped(tmp_path) == {title: [name.split("/")[-1] for name in names] for title, names in expected.items()}


def test_headers_come_before_names_and_name_nobody(tmp_path):
    for name, patient, side, day in (("a", 1, "R", 9), ("b", 2, "R", 1), ("c", 1, "L", 1), ("d", 1, "R", 2)):
        tags = {
            "PatientID": f"id{patient}",
            "PatientName": "Doe",
            "ImageLaterality": side,
            "StudyDate": f"2024010{day}",
        }
        write_dicom(tmp_path / f"{name}.dcm", texture(next(SEEDS), (96, 96)), **tags)
    eyes = grouped(tmp_path)
    assert sorted(eyes.values()) == [["b.dcm"], ["c.dcm"], ["d.dcm", "a.dcm"]]
    assert not any("Doe" in title or "id1" in title for title in eyes)


def test_what_is_left_out_has_its_reason_and_stops_nothing(tmp_path):
    write(tmp_path, "1_OD_cf.png", "1_OD_ir.png")
    shutil.copy(tmp_path / "1_OD_cf.png", tmp_path / "1_OD_cf - Copy.png")
    (tmp_path / "notes.txt").write_text("x")
    (tmp_path / "empty.jpg").touch()
    (eye,), skipped = group_files([tmp_path])
    assert len(eye.images) == 2
    assert sorted(each.path.name for each in skipped) == ["1_OD_cf - Copy.png", "empty.jpg", "notes.txt"]
    assert all(each.path.name in each.reason for each in skipped)


def test_a_folder_that_has_grown_adds_only_what_is_new(tmp_path):
    write(tmp_path, "1_OD_cf.png", "1_OD_ir.png")
    project, first = added_to(Project(), group_files([tmp_path])[0])
    write(tmp_path, "1_OD_fa.png", "2_OD_cf.png")
    project, again = added_to(project, group_files([tmp_path])[0])
    assert (again, [len(eye.images) for eye in project.eyes]) == (first, [3, 1])


def test_undated_images_keep_their_places_among_the_dated():
    days = {"a": 9, "b": None, "c": 1}
    images = [EyeImage(ImageLink(name), name, date=day and datetime.date(2024, 1, day)) for name, day in days.items()]
    eye = Eye().with_images(images)
    assert [image.label for image in eye.images] == ["c", "b", "a"]
    assert [image.label for image in eye.with_moved(images[1].link, -1).images] == ["b", "c", "a"]


def test_moving_an_image_loses_no_annotation():
    a, b, c = map(ImageLink, "abc")
    annotated = Pair(reference=a, floating=b, annotations=(Annotation("me", "", ""),))
    project = Project().with_new_pairs([annotated, Pair(reference=c, floating=b)])
    moved = project.with_image_moved(b, project.eyes[0], Eye())
    assert ([[image.link for image in eye.images] for eye in moved.eyes], moved.pairs) == ([[a, c], [b]], (annotated,))


def test_labels_become_distinct_file_names_on_every_system():
    assert file_names(["../a", "Visit", "visit", "con", "", "Zoë: 1"]) == [
        "_a",
        "Visit",
        "visit-2",
        "con_",
        "image",
        "Zoë_ 1",
    ]


def test_the_cache_lets_go_of_the_oldest_and_refuses_a_changed_file(tmp_path):
    write(tmp_path, "a.png", "b.png", "c.png")
    cache, links = ImageCache(0), [ImageLink(str(path)).with_present_hash() for path in sorted(tmp_path.glob("*.png"))]
    for link in links:
        cache.load(link)
    assert [cache.peek(link) is not None for link in links] == [False, True, True]
    write(tmp_path, "a.png")
    with pytest.raises(ra.RetinalignError, match=r"a\.png has changed"):
        cache.load(links[0])
