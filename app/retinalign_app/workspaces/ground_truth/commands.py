"""What can be done with an annotation: reading and writing it, approving it, and making it a result."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from retinalign.geometry.landmarks import Landmark
from retinalign.registration.pipeline import assess
from retinalign.registration.result import Result
from retinalign.storage.landmark_files import LANDMARK_FORMATS, Images, landmark_bytes, read_landmarks
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import action
from retinalign_app.widgets.dialogs import TABLE_PATTERNS
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.ground_truth.agreement import AgreementDialog, export_annotations
from retinalign_app.workspaces.ground_truth.editor import Editor


class Commands(QObject):
    imported = Signal()

    def __init__(self, context: Context, editor: Editor) -> None:
        super().__init__(editor)
        self._context, self._document, self._pair_images, self._editor = (
            context,
            context.document,
            context.pair_images,
            editor,
        )
        self._worker = Worker(self, context.complain)
        context.watch("Working…", self._worker)
        context.pair_images.changed.connect(self._worker.cancel)
        self.load = action(
            self, "&Import landmarks…", self._import, "Ctrl+I", tip="From our CSV, a workbook, BigWarp or FIRE"
        )
        self.save = action(self, "&Landmarks…", self._export, "Ctrl+E", tip="Export as our CSV, or for BigWarp or FIRE")
        self.save_all = action(self, "&All annotations of the project…", partial(export_annotations, context))
        self.agreement = action(self, "Annotators' a&greement over the project…", self._show_agreement)
        self.refine = action(
            self, "&Refine automatically", self._refine, "Ctrl+R", tip="Start a registration from this alignment"
        )
        self.use = action(
            self, "&Use this alignment", self._use, tip="Show the images under this alignment, to check and export it"
        )
        self.approve_next = action(self, "Approve and &next pair", self._approve_and_go_on, "Ctrl+Return")

    @property
    def _images(self) -> Images | None:
        canvases = self._pair_images.canvases
        return canvases and (canvases[0].prepared.image, canvases[1].prepared.image)

    def _show_agreement(self) -> None:
        AgreementDialog(self._context, self._context.notice.window()).open()

    def _import(self) -> None:
        path = self._context.dialogs.file(
            "Import landmarks", f"Landmarks ({TABLE_PATTERNS});;All files (*)", "landmarks"
        )
        if path is None or (images := self._images) is None:
            return

        def apply(landmarks: tuple[Landmark, ...]) -> None:
            self.imported.emit()
            self._editor.set_landmarks("import landmarks", landmarks)

        self._worker.start(lambda _: read_landmarks(path, images), apply)

    def _export(self) -> None:
        if (images := self._images) is not None:
            marks, kinds = self._editor.annotation.as_landmarks(images[1].shape), list(LANDMARK_FORMATS)
            self._context.export(
                "Export the landmarks",
                self._context.numbered("landmarks"),
                list(LANDMARK_FORMATS.values()),
                lambda to: landmark_bytes(marks, kinds[to.kind], images),
            )

    def _refine(self) -> None:
        self._context.refinement_wanted.emit(self._editor.annotation.transform)

    def _use(self) -> None:
        pair, annotation, canvases = self._document.pair, self._editor.annotation, self._pair_images.canvases
        if pair is None or (pose := annotation.transform) is None or canvases is None:
            return
        model = annotation.fit.model if annotation.method == "landmarks" else None

        def show(result: Result) -> None:
            self._document.add_run(pair, result.run)
            self._context.manual_alignment_ended.emit()
            state = "kept" if result.run.failed else "now in use"  # an eye's frame leaves out failed runs
            self._context.say(
                f"Your alignment is {state}. {result.run.assessment.title}: {result.run.assessment.reason}"
            )

        self._worker.start(lambda _: assess(canvases[0].prepared, canvases[1].prepared, pose, model=model), show)

    def _approve_and_go_on(self) -> None:
        if not self._editor.approve():
            return
        pairs, name = self._document.project.pairs, self._editor.annotator
        at = next(index for index, pair in enumerate(pairs) if pair is self._document.pair)
        due = [
            pair
            for pair in pairs[at + 1 :] + pairs[:at]
            if not any(each.approved and each.annotator == name for each in pair.annotations)
        ]
        if due:
            self._document.select(due[0].id)
        self._context.say(
            f"Approved. {len(due)} to go."
            if due
            else "Approved. Every pair of the project is done: open more images, or save."
        )
