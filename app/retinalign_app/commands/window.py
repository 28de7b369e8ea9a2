"""Opening the window, or saying exactly why it cannot open."""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

from retinalign.errors import RetinalignError

# Each library that Qt's wheels leave to the system, with its package on Debian or Ubuntu, and on Fedora.
_QT_LIBRARIES = {
    "libGL.so.1": ("libgl1", "mesa-libGL"),
    "libEGL.so.1": ("libegl1", "mesa-libEGL"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
_X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
}


def open_window(files: list[str], sample: bool) -> int:
    on_linux = sys.platform.startswith("linux")
    if on_linux and not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        if not sample:
            raise RetinalignError("There is no display for the window: use `retinalign register FUNDUS SLO --out DIR`.")
        return _sample_to_file()
    require_qt_libraries(x11=bool(os.environ.get("DISPLAY")) and os.environ.get("QT_QPA_PLATFORM", "xcb") == "xcb")
    from retinalign_app.launch import launch

    return launch([Path(file) for file in files], sample)


def require_qt_libraries(*, x11: bool) -> None:
    if not sys.platform.startswith("linux"):
        return
    needed = _QT_LIBRARIES | (_X11_LIBRARIES if x11 else {})
    missing = [packages for library, packages in needed.items() if not _loads(library)]
    if missing:
        debian, fedora = (" ".join(names) for names in zip(*missing, strict=True))
        raise RetinalignError(
            "The window needs system libraries that are missing. Install them, and try again:\n"
            f"  Debian, Ubuntu:  sudo apt-get install {debian}\n  Fedora:          sudo dnf install {fedora}"
        )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _sample_to_file() -> int:
    from retinalign.images.simulation import sample_pair
    from retinalign.registration.pipeline import register
    from retinalign.storage.exports import export_result

    print("There is no display, so the sample (its SLO is simulated) goes to a file.", flush=True)
    pair, folder = sample_pair(), Path(tempfile.mkdtemp(prefix="retinalign-sample-"))
    result = register(pair.fundus, pair.slo)
    export_result(result, folder)
    print(f"{result.verdict}: {result.reason}\nThe overlay is {folder / 'overlay.png'}")
    return 0
