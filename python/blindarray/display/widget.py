"""The display's widget."""

from typing import Any

from PyQt5 import QtCore, QtWidgets

from .charts import Compass, CountChart, source_colour
from .state import COLUMNS, DisplayState

_REFRESH_MS = 200


class ArrayWidget(QtWidgets.QWidget):
    """Redraws itself from `state` five times a second."""

    @classmethod
    def inside(cls, state: DisplayState, parent: Any) -> "ArrayWidget":
        """Qt aborts the process if a widget is made without an application, so that is checked first."""
        if QtWidgets.QApplication.instance() is None:
            raise RuntimeError("array_display needs a QApplication; in GRC, set Generate Options to QT GUI")
        return cls(state, parent)

    def __init__(self, state: DisplayState, parent: Any) -> None:
        super().__init__(parent)
        self._state = state
        self.table = QtWidgets.QTableWidget(0, len(COLUMNS))
        self.table.setHorizontalHeaderLabels(COLUMNS)
        self.table.horizontalHeader().setSectionResizeMode(QtWidgets.QHeaderView.Stretch)
        self.table.horizontalHeader().setSectionResizeMode(0, QtWidgets.QHeaderView.ResizeToContents)
        self.table.setMinimumSize(self.fontMetrics().horizontalAdvance("yes (±10.0%)  ") * len(COLUMNS), 160)
        self.table.verticalHeader().hide()
        self.table.setEditTriggers(QtWidgets.QAbstractItemView.NoEditTriggers)
        self.health, self.doubts = QtWidgets.QLabel(), QtWidgets.QLabel()
        self._charts = CountChart(state), Compass(state)
        self._charts[0].setMinimumSize(380, 120)
        self._charts[1].setMinimumSize(240, 240)
        layout = QtWidgets.QGridLayout(self)
        layout.addWidget(self._charts[0], 0, 0)
        layout.addWidget(self.table, 1, 0)
        layout.addWidget(self._charts[1], 0, 1, 2, 1)
        layout.setRowStretch(0, 2)
        layout.setRowStretch(1, 3)
        layout.setColumnStretch(0, 3)
        layout.setColumnStretch(1, 1)
        for row, label in enumerate((self.health, self.doubts), 2):
            label.setTextFormat(QtCore.Qt.TextFormat.PlainText)
            label.setWordWrap(True)
            layout.addWidget(label, row, 0, 1, 2)
        self._timer = QtCore.QTimer(self)
        self._timer.timeout.connect(self.refresh)
        self._timer.start(_REFRESH_MS)

    def showEvent(self, event: Any) -> None:
        """GRC's window opens at a fixed small size, whatever it holds."""
        window, holder = self.window(), self.parentWidget()
        if holder and not event.spontaneous():
            wanted = holder.minimumSizeHint() + QtCore.QSize(40, 40)
            window.resize(wanted.boundedTo(self.screen().availableSize()).expandedTo(window.size()))

    def refresh(self) -> None:
        view = self._state.view
        rows = view.table()
        self.table.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                self.table.setItem(row, column, QtWidgets.QTableWidgetItem(text))
            self.table.item(row, 0).setData(QtCore.Qt.ItemDataRole.DecorationRole, source_colour(int(cells[0])))
        self.health.setText(view.health)
        self.health.setStyleSheet("color: #d55e00; font-weight: bold" if view.has_fault else "")
        doubts = {"Matrix": view.mixing_doubt, "Bearings": view.bearing_doubt}
        self.doubts.setText("   ".join(f"{name}: {doubt}." for name, doubt in doubts.items() if doubt))
        for chart in self._charts:
            chart.update()
