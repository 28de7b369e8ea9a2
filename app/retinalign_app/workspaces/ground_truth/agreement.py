"""How far the annotators of the whole project agree."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from retinalign.arrays import Table
from retinalign.comparing.agreement import Agreement, with_annotations
from retinalign.model.annotation import Annotation
from retinalign.storage.writing import csv_bytes
from retinalign_app.jobs.worker import Post, Worker
from retinalign_app.widgets.controls import action, button, column, label, row
from retinalign_app.widgets.tables import DataTable
from retinalign_app.workspaces.context import Context

_NONE = "No pair has two approved annotations yet."
_ABOUT = (
    "The mean distance between two approved alignments, at the places that either annotator used, in fundus pixels. "
    "Low and high bound its 95% interval, from resampling the eyes."
)


def agreement_of(context: Context) -> Agreement:
    return Agreement(context.document.project, lambda link: context.cache.load(link).shape)


def export_annotations(context: Context) -> None:
    agreement = agreement_of(context)
    context.export(
        "Export all annotations", "annotations", ["CSV (*.csv)"], lambda _: csv_bytes(agreement.annotations())
    )


class AgreementDialog(QDialog):
    def __init__(self, context: Context, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Annotators' agreement")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(820, 520)
        self._context, self._consensus = context, dict[str, Annotation]()
        self.table, self.pairs = DataTable("Agreement", "Working it out…"), DataTable("Agreement on each pair", "")
        tip = "Add the median of the approved annotations to each pair that has several. It becomes its ground truth"
        self._actions = [
            action(self, "Use the consensus as truth", self._use_consensus, tip=tip),
            action(self, "Export the table…", lambda: context.export_table("agreement", self.table.lines)),
            action(self, "Export by pair…", lambda: context.export_table("agreement-by-pair", self.pairs.lines)),
        ]
        for entry in self._actions:
            entry.setEnabled(False)
        buttons = row(*map(button, self._actions), None, button(action(self, "Close", self.reject), primary=True))
        self.setLayout(column(label(_ABOUT, "muted", wrap=True), (self.table, 1), (self.pairs, 2), buttons, margin=14))
        agreement, self._worker = agreement_of(context), Worker(self, context.complain)

        def work(_: Post) -> tuple[Table, Table, dict[str, Annotation]]:
            return agreement.table(), agreement.by_pair(), agreement.consensus()

        self._worker.start(work, self._show)

    def done(self, result: int) -> None:
        self._worker.close()
        super().done(result)

    def _show(self, found: tuple[Table, Table, dict[str, Annotation]]) -> None:
        table, by_pair, self._consensus = found
        self.table.placeholder = _NONE
        self.table.show_lines(table)
        self.pairs.show_lines(by_pair)
        for entry in self._actions:
            entry.setEnabled(bool(self._consensus))

    def _use_consensus(self) -> None:
        document, count = self._context.document, len(self._consensus)
        document.edit("use the consensus", with_annotations(document.project, self._consensus))
        self._context.say(f"The consensus is now the ground truth of {count} pair{'s' * (count > 1)}.")
        self.accept()
