"""Small OCT exports whose every value is known."""

import struct

import imageio.v3 as iio
import numpy as np

from support import vol_bytes

SPACING, AXIAL, DEPTH, WIDTH = 0.02, 0.004, 96, 64


def thickness_um(x_mm, y_mm):
    return 150 + 12 * x_mm + 7 * y_mm


def raster(count=9, low=1.0, high=6.6):
    return [((low, y), (high, y)) for y in np.linspace(high, low, count)]


def scan_values(index, ends):
    """Each B-scan is dark but for the A-scan with its own number. Its first A-scan has no BM."""
    pixels = np.full((DEPTH, WIDTH), 0.2**4, "<f4")
    pixels[:, 10 + index % 40] = 1
    top = np.full(WIDTH, 10.0)
    bottom = top + thickness_um(*np.linspace(*ends, WIDTH).T) / 1000 / AXIAL
    bottom[0] = np.finfo("f4").max
    return pixels, top, bottom


def volume_bytes(slo, lines, pattern=3, eye=b"OD"):
    data, header_size = bytearray(vol_bytes(slo, (SPACING, SPACING), eye)), 256 + 4 * 2 * WIDTH
    struct.pack_into("<3i3d", data, 12, WIDTH, len(lines), DEPTH, 0.09, 0.7, AXIAL)
    struct.pack_into("<2i", data, 96, pattern, header_size)
    for index, ends in enumerate(lines):
        pixels, *layers = scan_values(index, ends)
        data += struct.pack("<12si4d2i", b"HSF-BS-103", header_size, *ends[0], *ends[1], 2, 256).ljust(256, b"\0")
        data += np.array(layers, "<f4").tobytes() + pixels.tobytes()
    return bytes(data)


def write_heyex(folder, slo, lines, mark="."):
    def image(kind, name, shape, axial, rest="", more=""):
        context = f"<Width>{shape[1]}</Width><Height>{shape[0]}</Height><ScaleX>{SPACING}</ScaleX>"
        context = f"{context}<ScaleY>{axial}</ScaleY>{rest}".replace(".", mark)
        return (
            f"<Image><ImageType><Type>{kind}</Type><LightSource>IR</LightSource></ImageType>"
            f"<OphthalmicAcquisitionContext>{context}</OphthalmicAcquisitionContext>{more}"
            f"<ImageData><ExamURL>file:///C:\\Export\\Zebulon\\{name}</ExamURL></ImageData></Image>"
        )

    folder.mkdir(exist_ok=True)
    iio.imwrite(folder / "A0.tif", slo)
    images = [image("LOCALIZER", "A0.tif", slo.shape, SPACING)]
    for index, ends in enumerate(lines):
        pixels, *layers = scan_values(index, ends)
        iio.imwrite(folder / f"B{index}.tif", np.dstack([np.rint(255 * pixels**0.25).astype(np.uint8)] * 3))
        places = (
            f"<{tag}><Coord><X>{x}</X><Y>{y}</Y></Coord></{tag}>"
            for tag, (x, y) in zip(("Start", "End"), ends, strict=True)
        )
        rows = (
            f"<SegLine><Name>{name}</Name><Array>{' '.join(f'{value:.6G}' for value in row)}</Array></SegLine>"
            for name, row in zip(("ILM", "BM"), layers, strict=True)
        )
        segmentation = f"<Segmentation>{''.join(rows)}</Segmentation>".replace(".", mark)
        images.append(image("OCT", f"B{index}.tif", pixels.shape, AXIAL, "".join(places), segmentation))
    date = "<StudyDate><Date><Year>2024</Year><Month>3</Month><Day>4</Day></Date></StudyDate>"
    study = f"<Study>{date}<Series><Laterality>R</Laterality>{''.join(images)}</Series></Study>"
    patient = f"<Patient><LastName>Zebulon</LastName><FirstNames>Quill</FirstNames>{study}</Patient>"
    (folder / "export.xml").write_text(f"<?xml version='1.0'?><HEDX><BODY>{patient}</BODY></HEDX>")
    return folder / "export.xml"
