"""`analyze --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..identification.result import Identification
from ..recordings.recording import Recording
from .findings import Finding

_MOST_FRAMES = 4096  # drawn; a longer recording is thinned out
_MOST_LABELS = 10


class Plot:
    """The counts and the carriers over time, and the last of the fullest matrices, reliable if any is."""

    def __init__(self, path: str, recording: Recording) -> None:
        self._path, self._recording = Path(path).expanduser(), recording
        if self._path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise ValueError(f"{path}: name an image, such as a .png, .svg or .pdf")
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"{self._path.parent}: no such folder")
        self._kept: list[tuple[float, int, Identification]] = []
        self._stride, self._seen = 1, 0
        self._best: Identification | None = None

    def add(self, finding: Finding) -> None:
        result, best = finding.result, self._best
        if result.num_sources and (
            not best or (result.reliable, result.num_sources) >= (best.reliable, best.num_sources)
        ):
            self._best = result
        if not self._seen % self._stride:
            self._kept.append(
                (
                    finding.stamp.sample_offset / (self._recording.sample_rate or 1),
                    finding.num_improper,
                    result,
                )
            )
        self._seen += 1
        if len(self._kept) > _MOST_FRAMES:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def close(self) -> None:
        figure = Figure((11, 6), layout="constrained")
        axes = figure.subplot_mosaic([["counts", "matrix"], ["carriers", "matrix"]], width_ratios=(2, 1))
        figure.suptitle(self._recording.name[-100:], parse_math=False)
        self._draw_counts(axes["counts"])
        axes["carriers"].sharex(axes["counts"])
        self._draw_carriers(axes["carriers"])
        self._draw_matrix(axes["matrix"])
        figure.savefig(self._path)

    def _draw_counts(self, axes: Axes) -> None:
        times, improper, results = zip(*self._kept, strict=True)
        marker = "." if len(times) < 50 else ""
        axes.step(times, [r.num_sources for r in results], where="post", linewidth=3, marker=marker, label="all")
        axes.step(times, improper, "--", where="post", marker=marker, label="improper")
        if doubted := [(time, r.num_sources) for time, _, r in self._kept if not r.reliable]:
            axes.plot(*zip(*doubted, strict=True), "kx", markersize=4, label="not reliable")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(ylabel="Sources", ylim=(min(0, *improper) - 0.3, axes.get_ylim()[1] + 1))
        axes.legend(ncols=3, loc="upper right")

    def _draw_carriers(self, axes: Axes) -> None:
        rate = self._recording.sample_rate
        tracks: dict[int, list[tuple[float, float]]] = {}
        for time, _, result in self._kept:
            for source, carrier in zip(
                result.source_ids[result.improper], result.carrier_offsets[result.improper], strict=True
            ):
                tracks.setdefault(source, []).append((time, carrier * (rate / 1e3 if rate else 1)))
        for source, points in tracks.items():
            axes.plot(
                *zip(*points, strict=True),
                ".",
                color=f"C{source % 10}",
                markersize=4,
                label=f"source {source}",
            )
        axes.set(
            xlabel="Recorded time (s)" if rate else "Sample",
            ylabel=f"Carrier offset ({'kHz' if rate else 'fs'})",
        )
        if 0 < len(tracks) <= _MOST_LABELS:
            axes.legend(ncols=2)

    def _draw_matrix(self, axes: Axes) -> None:
        if not self._best:
            axes.set_axis_off()
            return
        mixing = self._best.mixing
        image = axes.imshow(np.abs(mixing), vmin=0, vmax=1, cmap="Blues", aspect="auto")
        axes.figure.colorbar(image, ax=axes, label="Magnitude")
        for (channel, column), entry in np.ndenumerate(mixing if len(mixing) <= 16 else mixing[:0]):
            colour = "white" if abs(entry) > 0.6 else "black"
            axes.text(
                column,
                channel,
                f"{round(np.angle(entry, deg=True))}°",
                ha="center",
                va="center",
                color=colour,
            )
        axes.set_xticks(range(mixing.shape[1]), map(str, self._best.source_ids))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(
            xlabel="Source",
            ylabel="Channel",
            title="Mixing matrix" + " (not reliable)" * (not self._best.reliable),
        )
