"""Set up and run Retinalign with nothing but Python 3.11 or later.

python packaging/run.py              open the window and register the sample
python packaging/run.py test [...]   run the tests; further arguments go to pytest
python packaging/run.py bundle       build an application folder that needs no Python
python packaging/run.py ARGUMENTS    the same as `retinalign ARGUMENTS`
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
_CHECK_QT = """
from retinalign import RetinalignError
from retinalign_app.commands.window import require_qt_libraries
try:
    require_qt_libraries(x11=False)
except RetinalignError as error:
    raise SystemExit(error)
"""


def main(arguments: list[str]) -> int:
    if tuple(sys.version_info) < (3, 11):
        sys.exit(f"Retinalign needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    command, *rest = arguments or ["--sample"]
    if command == "test":
        install("test")
        return run("-c", _CHECK_QT) or run("-m", "pytest", *rest, folder=ROOT)
    if command == "bundle":
        install("bundle")
        return run("-m", "PyInstaller", "--noconfirm", "packaging/retinalign.spec", *rest, folder=ROOT)
    install("")
    return run("-m", "retinalign_app", command, *rest)


def install(extra: str) -> None:
    """Make the environment, and fill it again whenever pyproject.toml or the project's place has changed."""
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {ENVIRONMENT}; this takes a few minutes, once.", flush=True)
    has_pip = PYTHON.exists() and not subprocess.call([PYTHON, "-c", "import pip"], stderr=subprocess.DEVNULL)
    if not has_pip and subprocess.call([sys.executable, "-m", "venv", ENVIRONMENT]):
        sys.exit("Python could not make an environment. On Debian or Ubuntu: sudo apt-get install python3-venv")
    if run("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".", folder=ROOT):
        sys.exit("The installation failed; the messages above say why.")
    stamp.write_text(wanted)


def run(*arguments: str, folder: Path | None = None) -> int:
    return subprocess.call([PYTHON, *arguments], cwd=folder)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
