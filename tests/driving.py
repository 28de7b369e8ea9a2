"""Using the window as a person does: by clicks, keys and drops."""

import time

from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox

from retinalign.display.modes import MODES
from retinalign_app.jobs.pacing import Pacer
from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.hiding_dialog import HidingDialog

LEFT, NO_BUTTON, NO_KEY = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def wait_until(condition, seconds=120):
    started = time.monotonic()
    while not condition():
        waited = time.monotonic() - started
        assert waited < seconds, "The window never got there"
        QApplication.processEvents()
        time.sleep(min(0.002 + waited / 10, 0.04))  # looking often would take the interpreter from the jobs


def idleness(window):
    """Whether no job runs and no drawing waits. Finding them takes a while, so they are found once."""
    workers, pacers = window.findChildren(Worker), window.findChildren(Pacer)
    return lambda: not any(worker.busy for worker in workers) and not any(pacer.isActive() for pacer in pacers)


def settle(window):
    """Until no job is left, and none has led to another."""
    is_idle = idleness(window)

    def idle():
        for _ in range(2):  # the list of eyes follows a moment later
            QApplication.processEvents()
        return is_idle()

    wait_until(lambda: idle() and idleness(window)())


def drop(widget, *paths):
    mime, copy = QMimeData(), Qt.DropAction.CopyAction
    mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    QApplication.sendEvent(widget, QDragEnterEvent(QPoint(5, 5), copy, mime, LEFT, NO_KEY))
    QApplication.sendEvent(widget, QDropEvent(QPointF(5, 5), copy, mime, LEFT, NO_KEY))


def press(window, text):
    """Click the visible button with this text."""
    (button,) = [
        each for each in window.findChildren(QAbstractButton) if each.isVisible() and each.text().strip() == text
    ]
    assert button.isEnabled(), f"{text} is disabled"
    QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))


def keys(window, sequence):
    window.activateWindow()
    wait_until(window.isActiveWindow)
    QTest.keySequence(window, sequence)


def open_tab(bar, text):
    index = next(index for index in range(bar.count()) if bar.tabText(index) == text)
    QTest.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())


def pick(box, value):
    """Choose from a list with the arrow keys."""
    while (distance := box.findData(value) - box.currentIndex()) != 0:
        assert box.findData(value) >= 0
        QTest.keyClick(box, Qt.Key.Key_Down if distance > 0 else Qt.Key.Key_Up)


def choose_mode(overlay, name):
    """By its button, or from the list that stands in for the buttons where a wide font leaves them no room."""
    lists = [each for each in overlay.findChildren(QComboBox) if each.isVisible() and each.findData(name) >= 0]
    if lists:
        pick(lists[0], name)
    else:
        press(overlay, MODES[name].label)


def mouse(widget, kind, position, modifiers=NO_KEY, held=True):
    """QTest's own events are whole logical pixels, too coarse for a screen with a pixel ratio of 2."""
    button = NO_BUTTON if kind == QEvent.Type.MouseMove else LEFT
    buttons = LEFT if held and kind != QEvent.Type.MouseButtonRelease else NO_BUTTON
    QApplication.sendEvent(
        widget, QMouseEvent(kind, position, widget.mapToGlobal(position), button, buttons, modifiers)
    )


def hover(widget, position):
    mouse(widget, QEvent.Type.MouseMove, position, held=False)


def click(widget, position):
    mouse(widget, QEvent.Type.MouseButtonPress, position)
    mouse(widget, QEvent.Type.MouseButtonRelease, position)


def drag(widget, start, end, modifiers=NO_KEY):
    mouse(widget, QEvent.Type.MouseButtonPress, start, modifiers)
    for position in ((start + end) / 2, end):
        mouse(widget, QEvent.Type.MouseMove, position, modifiers)
    mouse(widget, QEvent.Type.MouseButtonRelease, end, modifiers)


def colour_at(view, point):
    view.pointer = None
    return view.grab().toImage().pixelColor(view.to_view(tuple(point)).toPoint()).getRgb()[:3]


def place(window, truth, points):
    for point in points:
        for side, at in (("reference", tuple(truth(point))), ("floating", point)):
            view = window.ground_truth.views.views[side]
            view.look_at(at, 8)
            click(view, view.to_view(at))


def saved(window, choose_file, path):
    choose_file(path)
    keys(window, "Ctrl+S")
    settle(window)
    return path


def hiding_dialog(window):
    settle(window)
    (dialog,) = [each for each in window.findChildren(HidingDialog) if each.isVisible()]
    return dialog


def check_details(window):
    """Look at what exports hide, and accept it, so that they do not ask."""
    window.context.sharing.review()
    press(hiding_dialog(window), "Done")


def menu_entry(entries, text):
    return next(entry for entry in filter(None, entries) if entry.iconText().startswith(text))


def add_layer(workspace, text):
    workspace.kit.layers.fill()
    menu_entry(workspace.kit.layers.actions(), text).trigger()
    settle(workspace.window())
