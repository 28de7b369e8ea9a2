# PyInstaller's recipe for an application folder. Build it with `python packaging/run.py bundle`.
import sys
from pathlib import Path

import PIL.Image
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

root, work = Path(SPECPATH).parent, Path(workpath)
sources = [str(root / folder) for folder in ("core", "app", "resources")]

drawn = QImage(512, 512, QImage.Format.Format_ARGB32)
drawn.fill(0)
with QPainter(drawn) as painter:
    QSvgRenderer(str(root / "resources/retinalign_resources/icons/retinalign.svg")).render(painter)
drawn.save(str(work / "retinalign.png"))
icon = work / ("retinalign.icns" if sys.platform == "darwin" else "retinalign.ico")
PIL.Image.open(work / "retinalign.png").save(icon)

analysis = Analysis(
    [str(root / "app/retinalign_app/__main__.py")],
    pathex=sources,
    datas=[
        (str(root / "core/retinalign/__init__.pyi"), "retinalign"),
        (str(root / "core/retinalign/images/*_weights.npz"), "retinalign/images"),
        (str(root / "resources/retinalign_resources"), "retinalign_resources"),
        *collect_data_files("skimage", includes=["data/retina.jpg", "__init__.pyi"]),
        *copy_metadata("pydicom"),
        *copy_metadata("imageio"),
    ],
    hiddenimports=[
        *collect_submodules("retinalign"),
        *collect_submodules("retinalign_app"),
        *collect_submodules("imagecodecs"),
        *collect_submodules("pydicom.pixels"),
        "imageio.plugins.pillow",
        *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
        "skimage",
    ],
    hooksconfig={"matplotlib": {"backends": ["Agg"]}},
    # numba keeps a kernel's compiled code only if it can find the kernel's source.
    module_collection_mode={"retinalign": "py"},
    excludes=["tkinter", "pytest", "hypothesis", "distributed", "dask", "sklearn", "SimpleITK", "mypy", "IPython"],
)
archive = PYZ(analysis.pure)
# On Windows the window has a program of its own, so that no console opens beside it.
programs = [("retinalign", sys.platform != "darwin"), *[("Retinalign window", False)] * (sys.platform == "win32")]
folder = COLLECT(
    *(
        EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=str(icon))
        for name, console in programs
    ),
    analysis.binaries,
    analysis.datas,
    name="retinalign",
)
if sys.platform == "darwin":
    BUNDLE(folder, name="Retinalign.app", icon=str(icon), bundle_identifier="org.retinalign.Retinalign")
elif sys.platform == "linux":
    for extra in (work / "retinalign.png", root / "packaging/retinalign.desktop", root / "packaging/add-to-menu.sh"):
        (Path(folder.name) / extra.name).write_bytes(extra.read_bytes())
    (Path(folder.name) / "add-to-menu.sh").chmod(0o755)
