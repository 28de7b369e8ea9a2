"""Check the installed Retinalign: its command registers the sample, and its window finds every resource."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(RETINALIGN_HOME=scratch, TMPDIR=scratch)
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
            os.environ.pop(name, None)
        output = subprocess.check_output([Path(sys.executable).with_name("retinalign"), "--sample"], text=True)
        if "reliable:" not in output or not list(Path(scratch).glob("*/overlay.png")):
            sys.exit(f"The sample was not registered:\n{output}")
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        open_every_workspace()
    print("The installed package registers the sample and opens its window.")


def open_every_workspace() -> None:
    from retinalign_app.launch import make_application
    from retinalign_app.window import MainWindow

    application = make_application()
    window = MainWindow()
    for workspace in window.workspaces:
        window.show_workspace(workspace.name)
        window.help.show_workspace(workspace.name)
        application.processEvents()
    window.shut_down(discard=True)


if __name__ == "__main__":
    main()
