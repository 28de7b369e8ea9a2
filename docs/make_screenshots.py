"""Make the screenshots of the docs, from the sample alone: python docs/make_screenshots.py"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from dataclasses import replace

import PIL.Image
from PySide6.QtWidgets import QApplication

import retinalign as ra
from driving import click, open_tab, press, settle
from retinalign.comparing.bench import Bench
from retinalign.display.capture_figures import capture_map
from retinalign.display.figures import Figure
from retinalign.display.panels import joint_panel
from retinalign.display.plotting import draw_figure
from retinalign.geometry.accuracy import truth_from_transform
from retinalign.images.prepared import PreparedImage
from retinalign.registration.objectives import make_objective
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


def save_binning_figure():
    pair = ra.sample_pair()
    bench = Bench(PreparedImage(pair.fundus), PreparedImage(pair.slo), truth_from_transform(pair.truth, pair.slo.shape))
    joints, maps = [], []
    for name in ("fixed:4", "scott", "fixed:256"):
        settings = ra.Settings.of("legg", estimator=name)
        objective = make_objective(bench.reference, bench.floating, settings, pair.truth, 4)
        joints.append(replace(joint_panel(objective.joint(pair.truth)), has_colour_bar=False))
        maps.append(replace(capture_map(bench.capture(settings, 64, 0, lambda _: None)), has_colour_bar=False))
    (FOLDER / "binning.png").write_bytes(draw_figure(Figure("", (*joints, *maps), 3), dpi=100))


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

    press(window, "Changes")
    review = window.review
    review.kit.marks.use("grow")
    for visit in range(3):
        review.follow_up.time_line.setValue(visit)
        settle(window)
        pane = review.stage.panes[0]
        click(pane, pane.to_view(tuple(review.kit.marks.chart.aligned.to_frame[0]((800, 760)))))
        settle(window)
    review.show_measurements.trigger()
    save(window, "measuring")
    save_binning_figure()
    window.shut_down(discard=True)
    application.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
