"""Who made the annotation, when, whether it is approved, and how far the others are from it."""

from datetime import datetime

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from retinalign.model.annotation import Annotation, disagreement
from retinalign.registration.result import reference_spacing
from retinalign_app.widgets.controls import check_box, column, label, named
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.ground_truth.editor import Editor


class RecordPanel(QWidget):
    def __init__(self, context: Context, editor: Editor) -> None:
        super().__init__()
        self._context, self._editor = context, editor
        self.annotator = named(QLineEdit(maxLength=60), "Annotator", "Each name has its own annotation of each pair")
        self.approved = check_box(
            "Approved", "An approved annotation is preferred as ground truth; changing it makes it a draft again"
        )
        self.notes = named(
            QPlainTextEdit(tabChangesFocus=True, placeholderText="Notes"), "Notes", "Stored with the annotation"
        )
        self.notes.setFixedHeight(64)
        self.notes.setUndoRedoEnabled(False)
        self.history, self.others = label(role="muted", wrap=True), label(role="muted", wrap=True)
        self.setLayout(
            column(
                label("Annotator", "heading"),
                self.annotator,
                self.approved,
                self.history,
                self.notes,
                label("Other annotators", "heading"),
                self.others,
                spacing=6,
            )
        )
        self.annotator.editingFinished.connect(self._rename)
        self.approved.clicked.connect(
            lambda approved: editor.approve() if approved else editor.change("make draft", approved=False)
        )
        self.notes.textChanged.connect(lambda: editor.change("edit notes", "notes", notes=self.notes.toPlainText()))

    def _rename(self) -> None:
        if self.annotator.text() != self._editor.annotator:
            self._editor.set_annotator(self.annotator.text())

    def refresh(self) -> None:
        mine, pair = self._editor.annotation, self._context.document.pair
        self.annotator.setText(mine.annotator)
        self.approved.setChecked(mine.approved)
        self.approved.setEnabled(mine.transform is not None)
        self.notes.setEnabled(self._editor.is_ready)
        if self.notes.toPlainText() != mine.notes:
            self.notes.blockSignals(True)
            self.notes.setPlainText(mine.notes)
            self.notes.blockSignals(False)
        self.history.setText(
            f"{_state(mine)}, {_when(mine.modified)}. {_automatic_use(mine)}."
            if mine.modified
            else "Nothing annotated yet."
        )
        lines = [self._compared(mine, other) for other in (pair.annotations if pair else ()) if other is not mine]
        self.others.setText(
            "\n".join(lines) or "None yet. Enter another name above to add one; each works unseen by the rest."
        )

    def _compared(self, mine: Annotation, other: Annotation) -> str:
        canvases, text = self._context.pair_images.canvases, f"{other.annotator} ({_state(other).lower()})"
        distance = canvases and disagreement(mine, other, canvases[1].shape)
        if not mine.approved:  # a running distance would let one annotator steer towards another
            return f"{text}: compared once yours is approved"
        if canvases is None or distance is None:
            return text
        mm = reference_spacing(canvases[0].prepared.image.facts, canvases[1].prepared.image.facts, mine.transform)
        return f"{text}: {distance:.1f} px{f' ({1000 * mm * distance:.0f} µm)' if mm else ''} from yours"


def _state(annotation: Annotation) -> str:
    return "Approved" if annotation.approved else "Draft"


def _automatic_use(annotation: Annotation) -> str:
    if annotation.from_automatic:
        return "Started from an automatic result"
    return "An automatic result had been seen" if annotation.saw_automatic else "Made without the automatic result"


def _when(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone():%d %b %Y, %H:%M}"
