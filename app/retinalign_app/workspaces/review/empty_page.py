"""What Review shows before there is an eye."""

from PySide6.QtWidgets import QWidget

from retinalign.display.report import DISCLAIMER
from retinalign_app.widgets.controls import (
    action,
    button,
    column,
    frame,
    label,
    row,
)
from retinalign_app.workspaces.context import Context


def empty_page(context: Context, parent: QWidget) -> QWidget:
    buttons = (
        button(action(parent, "Open images…", context.browse_images), primary=True),
        button(action(parent, "Open a folder…", context.browse_folder)),
        button(action(parent, "Try a sample eye", context.open_sample_eye)),
    )
    advice = "Drop an eye's images here: any kinds, visits and fields. A folder becomes a list of eyes."
    return frame(
        column(
            None,
            label("See all the images of an eye in one frame", "title", centred=True),
            label(advice, "muted", centred=True),
            row(None, *buttons, None, spacing=12, margin=16),
            None,
            label(DISCLAIMER, "muted", centred=True),
            margin=16,
        )
    )
