"""The look of the window: dark neutral surfaces, so that the images carry the colour, and one accent."""

import functools
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

import retinalign_resources

COLOURS = {
    "surface": "#16181d",
    "panel": "#1d2027",
    "raised": "#282c35",
    "hover": "#373d4a",
    "line": "#343945",
    "faint": "#646c7c",
    "muted": "#9aa2b2",
    "text": "#d5d9e0",
    "accent": "#5aa9ff",
    "chosen": "#2b4c75",
    "ink": "#0b1220",
    "reliable": "#4cd08a",
    "check": "#f2c14e",
    "failed": "#ff7a70",
    "error": "#9aa2b2",
}


def colour(name: str) -> QColor:
    return QColor(COLOURS.get(name, name))


@functools.cache
def icon(name: str, tone: str | None = None) -> QIcon:
    """A line icon. A verdict's icon has that verdict's colour as well as its own shape."""
    svg = retinalign_resources.read(f"icons/{name}.svg")
    made = QIcon()
    for mode, shade in (
        (QIcon.Mode.Normal, tone or name),
        (QIcon.Mode.Selected, tone or name),
        (QIcon.Mode.Disabled, "faint"),
    ):
        pixmap = QPixmap(128, 128)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            QSvgRenderer(svg.replace(COLOURS["text"], COLOURS.get(shade, COLOURS["text"])).encode()).render(painter)
        made.addPixmap(pixmap, mode)
    return made


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    application.styleHints().setColorScheme(Qt.ColorScheme.Dark)
    palette, role = QPalette(colour("raised"), colour("surface")), QPalette.ColorRole
    for part, name in (
        (role.Base, "surface"),
        (role.Highlight, "chosen"),
        (role.Link, "accent"),
        (role.PlaceholderText, "muted"),
        *((part, "text") for part in (role.Text, role.WindowText, role.ButtonText, role.HighlightedText)),
    ):
        palette.setColor(part, colour(name))
    application.setPalette(palette)
    font = application.font()
    font.setFamilies([*("Segoe UI", "Noto Sans", "Ubuntu", "Cantarell"), font.family()])
    font.setPixelSize(13)
    application.setFont(font)
    application.setWindowIcon(icon("retinalign"))


def style_sheet() -> str:
    icons = (retinalign_resources.FOLDER / "icons").as_posix()
    return Template(retinalign_resources.read("style.qss")).substitute(COLOURS, icons=icons)
