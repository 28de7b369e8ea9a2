"""Make the screenshots of the docs, from the sample alone: python docs/make_screenshots.py"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import PIL.Image
from PySide6.QtWidgets import QApplication

import retinalign as ra
from driving import click, open_tab, press, settle, wait_until
from retinalign.study.pairs import Pairing
from retinalign_app.theme import apply_theme
from retinalign_app.window import MainWindow

FOLDER = Path(__file__).with_name("images")


def save(window, name):
    settle(window)
    window.statusBar().clearMessage()
    window.grab().save(str(FOLDER / f"{name}.png"))
    PIL.Image.open(FOLDER / f"{name}.png").convert("RGB").save(FOLDER / f"{name}.jpg", quality=88, subsampling=0)
    (FOLDER / f"{name}.png").unlink()


def main(scratch):
    os.environ["RETINALIGN_HOME"] = str(scratch)
    FOLDER.mkdir(exist_ok=True)
    application = QApplication()
    apply_theme(application)
    window = MainWindow()
    window.showNormal()
    window.resize(1366, 768)
    press(window, "Try the sample")
    settle(window)
    window.register.start()  # the first run's time includes loading the kernels
    settle(window)
    press(window, "Checker")
    press(window, "3-D")
    window.register.overlay.view.look_at((400, 640), 0.85)
    save(window, "register")

    open_tab(window.tabs, "Estimators")
    press(window, "Compare")
    wait_until(lambda: window.estimators.plot.panel and len(window.estimators.plot.panel.series) == 6)
    save(window, "estimators")

    open_tab(window.tabs, "Ground truth")
    window.ground_truth.editor.set_annotator("Example")
    press(window, "Landmarks")
    truth, (fundus, slo) = ra.sample_pair().truth, window.ground_truth.views.views.values()
    fundus.look_at((290, 640), 0.8)
    settle(window)
    for point in ((150, 70), (310, 50), (300, 330), (140, 300), (250, 180)):
        click(fundus, fundus.to_view(tuple(truth(point))))
        if point != (250, 180):
            click(slo, slo.to_view(point))
    save(window, "ground-truth")

    open_tab(window.tabs, "Study")
    window.study.show_pairing(Pairing(ra.simulated_pairs(10)))
    window.study.plan.apply({"preset": ["automatic", "legg"], "estimator": ["scott", "sturges", "fixed:256"]})
    window.study.folder = scratch / "study"
    press(window, "Run")
    settle(window)
    window.study.status.setText("Finished 60 runs.")  # without the scratch folder's path
    save(window, "study")

    window.context.open_sample_eye()
    settle(window)
    press(window, "Follow-up")
    settle(window)
    press(window, "Changes")
    save(window, "review")
    window.shut_down(discard=True)
    application.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
