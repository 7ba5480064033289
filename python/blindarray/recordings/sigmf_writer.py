"""Write SigMF so that whatever has reached the disk opens, after a kill or a full disk too."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..dsp.outputs import check_output, hold_output, reserve_output, written_whole
from ..geometry.arrays import Geometry
from ..stream.timeline import Stamp, Time, samples_between
from . import spatial
from .recording import Placement, Position
from .sigmf_reader import DATA, EXTENSION_TAGS, META

EXTENSION = {"name": "blindarray", "version": "1.0.0", "optional": True}
RECORDER = f"gr-blindarray {__version__}"
_TAIL = b"\n]}\n"


def sigmf_paths(path: str | os.PathLike, overwrite: bool) -> tuple[Path, Path]:
    """The metadata and dataset paths for a name with or without a SigMF suffix, if they may be written."""
    if not os.fspath(path) or Path(path).name in ("", ".."):
        raise ValueError(f"path must name a file, not {os.fspath(path)!r}")
    base = Path(path).expanduser()
    stem = base.stem if base.suffix in (META, DATA, ".sigmf") else base.name
    paths = base.with_name(stem + META), base.with_name(stem + DATA)
    for each in paths:
        check_output(each, overwrite)
    return paths


def global_fields(num_channels: int, sample_rate: float | None) -> dict[str, Any]:
    """The global object of a recording that this package describes."""
    return {
        "core:datatype": "cf32_le",
        "core:version": "1.2.0",
        "core:num_channels": num_channels,
        "core:recorder": RECORDER,
        "core:extensions": [EXTENSION],
        **({"core:sample_rate": sample_rate} if sample_rate else {}),
    }


class SigmfWriter:
    """Interleaved cf32, with a capture at each gap, retune and move. The files appear with the first samples.

    `extra` is added to the global object. `geometry` is written in the `spatial` extension.
    """

    def __init__(
        self,
        path: str | os.PathLike,
        num_channels: int,
        overwrite: bool = False,
        extra: Mapping[str, Any] | None = None,
        geometry: Geometry | None = None,
        annotations: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        if geometry and len(geometry.positions) != num_channels:
            raise ValueError(f"geometry has {len(geometry.positions)} antennas, for {num_channels} channels")
        self.meta_path, self.data_path = (p.absolute() for p in sigmf_paths(path, overwrite))
        self._claims = [reserve_output(each, overwrite) for each in (self.meta_path, self.data_path)]
        self._channels, self._overwrite, self._extra = num_channels, overwrite, dict(extra or {})
        self._written: Stamp | None = None  # at the last capture
        self._stamp, self._broken = Stamp(), False
        self._geometry, self._annotations = geometry, annotations
        self._placement, self._moved = Placement(), False
        self._is_spatial = False
        self._global: dict[str, Any] = {}
        self._stated: set[str] = set()  # tags that every capture repeats, since SigMF's captures inherit nothing
        self._global_index = 0
        self._tail_at = 0
        self.num_samples = 0

    def check(self) -> None:
        """Reserve the names anew. Files that are still to be made may have become an input meanwhile."""
        self.close()
        if self._written is None:
            self._claims = [reserve_output(each, self._overwrite) for each in (self.meta_path, self.data_path)]
        else:
            self._claims = [hold_output(each) for each in (self.meta_path, self.data_path)]

    def close(self) -> None:
        """Let other outputs have these names. All that was written is in the files already."""
        for claim in self._claims:
            claim.release()

    def discard(self) -> None:
        """Remove what this writer wrote."""
        if self._written is not None:
            self.data_path.unlink(missing_ok=True)
            self._claims[0].path.unlink(missing_ok=True)
            self._written, self.num_samples, self._global_index = None, 0, 0

    def note(self, tags: Mapping[str, Any]) -> None:
        """The stream tags of the next sample."""
        before = self._stamp
        self._stamp, broken = before.after(self.num_samples, tags)
        self._broken |= broken or self._stamp.known().keys() != before.known().keys()

    def place(self, heading: float | None = None, position: Position | None = None) -> None:
        """The array's heading and position from the next sample on. None keeps the old."""
        before, self._placement = self._placement, self._placement.moved(heading, position)
        self._moved |= self._placement != before

    def write(self, samples: np.ndarray) -> None:
        """Append `samples`, (channels, samples)."""
        if not samples.shape[1]:
            return
        # The metadata goes first, so that no sample on the disk lacks its capture.
        if self._written is None or self._broken or self._moved:
            if self._written is None:
                self._create()
            else:
                self._append_capture(self._written)
            self._written, self._broken, self._moved = self._stamp.at(self.num_samples), False, False
        try:
            with self.data_path.open("ab") as file:
                file.write(np.ascontiguousarray(samples.T, "<c8").data)
        except OSError as error:
            whole = self.data_path.stat().st_size // (8 * self._channels)
            os.truncate(self.data_path, whole * 8 * self._channels)
            if not whole:
                self.discard()  # a recording without samples would only be in the way of the next try
            raise OSError(error.errno, error.strerror, str(self.data_path)) from None
        self.num_samples += samples.shape[1]

    def _create(self) -> None:
        self.check()
        self._global = global_fields(self._channels, self._stamp.rx_rate) | self._extra
        first = json.dumps(self._capture(Stamp(rx_rate=self._stamp.rx_rate), first=True))
        text = f'{self._head()},\n"annotations": {json.dumps([*self._annotations])},\n"captures": [\n{first}'.encode()
        with written_whole(self.meta_path, self._overwrite, binary=True) as file:
            file.write(text + _TAIL)
            file.flush()  # a full disk shows here, before an earlier recording is gone
            if self.data_path.exists():
                self.data_path.unlink()  # it may be a link to another recording's data
        self.data_path.touch()
        self._tail_at = len(text)

    def _head(self) -> str:
        """The text up to the end of the global object. It leaves room to declare `spatial` when a heading comes."""
        declared = self._global | spatial.global_fields(self._channels)
        declared["core:extensions"] = [EXTENSION, spatial.EXTENSION]
        plain, full = (f'{{"global": {json.dumps(fields, indent=2)}' for fields in (self._global, declared))
        return (full if self._is_spatial else plain).ljust(max(len(plain), len(full)))

    def _append_capture(self, previous: Stamp) -> None:
        """Captures come last, so one is added in place. Spaces claim the room first: a full disk then harms nothing."""
        was_spatial, text = self._is_spatial, f",\n{json.dumps(self._capture(previous))}".encode()
        with self.meta_path.open("r+b") as file:
            for position, content in (
                (self._tail_at + len(_TAIL), b" " * len(text)),
                (0, b"" if was_spatial == self._is_spatial else self._head().encode()),
                (self._tail_at, text + _TAIL),
            ):
                file.seek(position)
                file.write(content)
                file.flush()
        self._tail_at += len(text)

    def _capture(self, previous: Stamp, first: bool = False) -> dict[str, Any]:
        stamp = self._stamp.at(self.num_samples)
        lost = 0.0 if first or not self._broken else samples_between(previous.at(self.num_samples), stamp)
        countable = -0.5 < lost < np.inf
        self._global_index += self.num_samples - previous.sample_offset + (round(lost) if countable else 0)
        capture: dict[str, Any] = {
            "core:sample_start": self.num_samples,
            "core:global_index": self._global_index,
        }
        if stamp.rx_freq is not None:
            capture["core:frequency"] = stamp.rx_freq
        if stamp.rx_time is not None:
            capture["core:datetime"] = iso_time(stamp.rx_time)
        retuned = not first and stamp.num_retunes > previous.num_retunes
        changed = {k for k in ("rx_rate", "phase_state", "noise_source") if getattr(stamp, k) != getattr(previous, k)}
        self._stated |= changed
        tags = {key: getattr(stamp, key) for key in self._stated}
        if retuned and stamp.rx_freq == previous.rx_freq and not changed:
            tags["retune"] = True
        # Where the count of lost samples does not give the time exactly, the reader must use the datetime.
        if (countable and abs(lost - round(lost)) > 1e-3) or (not countable and (stamp.rx_time or not retuned)):
            tags["gap"] = True
        self._is_spatial |= bool(self._geometry) or self._placement.heading is not None
        if self._is_spatial:
            capture |= spatial.geometry_field(self._geometry, self._channels, stamp.rx_freq)
        capture |= spatial.placement_fields(self._placement)
        return capture | {name: tags[key] for name, key in EXTENSION_TAGS.items() if key in tags}


def iso_time(time: Time) -> str:
    """In UTC, to the picosecond."""
    carry, picoseconds = divmod(round(time[1] * 1e12), 10**12)
    return f"{np.datetime64(time[0] + carry, 's')}.{picoseconds:012d}Z"
