"""The count chart and the compass."""

import math
from typing import Any

from PyQt5 import QtCore, QtGui, QtWidgets

from .state import DisplayState

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f7f7f")


def source_colour(source_id: int) -> QtGui.QColor:
    return QtGui.QColor(_COLOURS[source_id % len(_COLOURS)])


class _Chart(QtWidgets.QWidget):
    def __init__(self, state: DisplayState) -> None:
        super().__init__()
        self._state = state

    def paintEvent(self, event: Any) -> None:
        with QtGui.QPainter(self) as painter:
            painter.setRenderHint(QtGui.QPainter.Antialiasing)
            painter.fillRect(self.rect(), self.palette().base())
            self._draw(painter)

    def _draw(self, painter: QtGui.QPainter) -> None:
        raise NotImplementedError

    def _label(self, painter: QtGui.QPainter, at: QtCore.QPointF, text: str, colour: Any = None) -> None:
        painter.setPen(colour or self.palette().text().color())
        painter.drawText(QtCore.QRectF(at.x() - 70, at.y() - 12, 140, 24), QtCore.Qt.AlignmentFlag.AlignCenter, text)

    def _grid_pen(self) -> QtGui.QPen:
        return QtGui.QPen(self.palette().mid().color(), 0.5)


class CountChart(_Chart):
    """The number of sources over the last seconds."""

    def _draw(self, painter: QtGui.QPainter) -> None:
        history, steps = self._state.history, self._state.steps()
        spans = {
            name: [
                (min(age, history), until, max(n, 0))
                for (age, n), (until, _) in zip(s, [*s[1:], (0, 0)], strict=False)
                if until < history
            ]
            for name, s in steps.items()
        }
        top = max([3, *(count for shown in spans.values() for _, _, count in shown)]) + 1
        area = QtCore.QRectF(self.rect()).adjusted(30, 26, -24, -24)

        def point(age: float, count: float) -> QtCore.QPointF:
            return QtCore.QPointF(
                area.right() - area.width() * age / history, area.bottom() - area.height() * count / top
            )

        for count in range(0, top + 1, 1 + top // 8):
            painter.setPen(self._grid_pen())
            painter.drawLine(point(history, count), point(0, count))
            self._label(painter, point(history, count) - QtCore.QPointF(15, 0), str(count))
        for age, text in ((history, f"-{history:g} s"), (0, "now")):
            self._label(painter, point(age, 0) + QtCore.QPointF(0, 13), text)
        for place, (name, width, style) in enumerate(
            (("all", 4, QtCore.Qt.PenStyle.SolidLine), ("improper", 2, QtCore.Qt.PenStyle.DashLine))
        ):
            colour = source_colour(place)
            painter.setPen(QtGui.QPen(colour, width, style))
            painter.drawPolyline(
                QtGui.QPolygonF([point(at, n) for age, until, n in spans[name] for at in (age, until)])
            )
            self._label(painter, QtCore.QPointF(area.left() + 45 + 130 * place, 12), f"{name} sources", colour)


class Compass(_Chart):
    """A needle for each bearing: dashed if it is in doubt, dotted for a direction that fits as well."""

    def _draw(self, painter: QtGui.QPainter) -> None:
        centre, radius = QtCore.QRectF(self.rect()).center(), min(self.width(), self.height()) / 2 - 38

        def point(angle: float, reach: float) -> QtCore.QPointF:
            turn = math.radians(angle)
            return QtCore.QPointF(centre.x() + reach * math.cos(turn), centre.y() - reach * math.sin(turn))

        painter.setPen(self._grid_pen())
        painter.drawEllipse(centre, radius, radius)
        for angle in range(0, 360, 30):
            painter.setPen(self._grid_pen())
            painter.drawLine(centre, point(angle, radius))
            if not angle % 90:
                self._label(painter, point(angle, radius + 16), f"{angle}°")
        for needle in self._state.view.needles:
            colour = source_colour(needle.source_id)
            painter.setPen(QtGui.QPen(colour, 1.5, QtCore.Qt.PenStyle.DotLine))
            for other in needle.alternatives:
                painter.drawLine(centre, point(other, 0.8 * radius))
            painter.setPen(
                QtGui.QPen(colour, 3, QtCore.Qt.PenStyle.SolidLine if needle.reliable else QtCore.Qt.PenStyle.DashLine)
            )
            painter.drawLine(centre, point(needle.angle, 0.8 * radius))
            self._label(painter, point(needle.angle, 0.8 * radius + 9), str(needle.source_id), colour)
