"""What has been measured of an array and its receiver, and its file."""

import json
import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..dsp import checks
from ..dsp.outputs import written_whole
from .array_fit import USUAL_MISFIT
from .arrivals import Arrival
from .manifold import Manifold, shared_manifold

FORMAT = "gr-blindarray calibration"
VERSION = 2
_MAX_FILE_BYTES = 2**20
_WEAKEST_GAIN = 0.03  # of the strongest channel's
_LEAST_MISFIT = 0.003  # arrays drift
# Each array's type and shape, where "n" is the number of channels and None is any length.
_ARRAYS: dict[str, tuple[type, tuple[str | int | None, ...]]] = {
    "gains": (complex, ("n",)),
    "coupling": (complex, ("n", "n")),
    "patterns": (complex, ("n", None)),
    "positions": (float, ("n", 2)),
    "misfits": (float, (None,)),
    "delays": (float, ("n",)),
    "reference": (complex, ("n",)),
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """The array's response is gains ∘ exp(-j2π delays (f - offset)) ∘ a(θ), with a(θ) as in `Manifold`.

    Attributes
    ----------
    gains
        Each channel's complex gain. All else may be unknown, which is None.
    frequency
        The tuning in Hz at which it holds.
    coupling, patterns, positions
        How the antennas differ from ideal ones at those `positions`, in wavelengths.
    misfits
        The expected relative error of a column, at even angles from 0°.
    gain_error
        What taking the gains from a single reference adds to the misfits.
    delays, offset, sample_rate
        The channels' delays in samples, and the frequency at which `gains` hold in cycles a sample, at that rate.
    reference
        The column, over `gains`, of a reference that is fed to all channels and so passes by the antennas.
    from_file
        Whether it was loaded, and so may be of another run of the receiver.
    """

    gains: np.ndarray
    frequency: float | None = None
    coupling: np.ndarray | None = None
    patterns: np.ndarray | None = None
    positions: np.ndarray | None = None
    misfits: np.ndarray | None = None
    gain_error: float = 0.0
    delays: np.ndarray | None = None
    offset: float = 0.0
    sample_rate: float | None = None
    reference: np.ndarray | None = None
    from_file: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if np.ndim(self.gains) != 1 or len(self.gains) < 2:
            raise ValueError("gains must hold a finite number for each of two or more channels")
        checked = {name: self._array(name) for name in _ARRAYS if getattr(self, name) is not None}
        checked |= {name: checks.optional_positive(name, getattr(self, name)) for name in ("frequency", "sample_rate")}
        checked |= {name: checks.number(name, getattr(self, name)) for name in ("gain_error", "offset")}
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        check_connected(np.abs(self.gains))

    def _array(self, name: str) -> Any:
        dtype, shape = _ARRAYS[name]
        array: np.ndarray = np.array(getattr(self, name), dtype)
        wanted = [len(self.gains) if size == "n" else size for size in shape]
        fits = array.ndim == len(shape) and all(
            size in (None, has) for size, has in zip(wanted, array.shape, strict=True)
        )
        if not (fits and array.size and np.isfinite(array).all()):
            raise ValueError(f"{name} must be finite numbers of the shape {[size or 'any' for size in wanted]}")
        return array

    @property
    def misfit(self) -> float | None:
        """The median expected error of a column, relative to its norm; None if it was not measured."""
        return None if self.misfits is None else float(np.median(self.expected_misfits))

    @property
    def expected_misfits(self) -> np.ndarray:
        """At even angles from 0°; the usual one, if they were not measured."""
        misfits = [USUAL_MISFIT] if self.misfits is None else self.misfits
        return np.maximum(np.hypot(misfits, self.gain_error), _LEAST_MISFIT)

    def describe(self) -> str:
        """What it holds, in a line."""
        parts = [f"the gains of {len(self.gains)} channels"]
        if self.delays is not None:
            parts.append(f"delays up to {np.ptp(self.delays):.2f} samples")
        if self.misfit is not None:
            parts.append(f"coupling and patterns with a misfit of {self.misfit:.1%}")
        return ", ".join(parts)

    def check_suits(self, positions: np.ndarray) -> None:
        """Raise unless it was made for an array of the shape of `positions`."""
        if len(positions) != len(self.gains):
            raise ValueError(
                f"the calibration has {len(self.gains)} channels, but geometry has {len(positions)} antennas"
            )
        if self.positions is not None:
            own, given = (points - points.mean(axis=0) for points in (self.positions, positions))
            if np.sum(own * given) < 0.999 * np.linalg.norm(own) * np.linalg.norm(given):
                raise ValueError(
                    "the calibration is for another geometry; is the antennas' order the same, and clockwise?"
                )

    def holds_at(self, frequency: float | None, tolerance: float = 1e-6) -> bool:
        """Whether it was made at this tuning, as far as both are known."""
        return not (frequency and self.frequency) or math.isclose(frequency, self.frequency, rel_tol=tolerance)

    def manifold(self, positions: np.ndarray) -> Manifold:
        """The response that remains in `corrected` columns."""
        return shared_manifold(positions, self.coupling, self.patterns)

    def corrected(self, arrival: Arrival) -> np.ndarray:
        """The `arrival`'s columns without the channels' gains and delays. Unknown delays are taken to be its own."""
        sample_rate = arrival.tuning.sample_rate
        faster = sample_rate / self.sample_rate if sample_rate and self.sample_rate else 1
        delays = arrival.delays if self.delays is None else self.delays * faster
        columns = arrival.delayed(delays, self.offset / faster) / self.gains[:, None]
        return columns / np.linalg.norm(columns)

    def save(self, path: str | os.PathLike) -> None:
        """Write the file whole or not at all. It replaces an earlier calibration, but nothing else."""
        content = {"format": FORMAT, "version": 1, "frequency": self.frequency, "gains": _listed(self.gains)}
        for name in _stored_names():
            if name not in content and np.any(value := getattr(self, name)):
                content |= {"version": VERSION, name: _listed(value)}
        with written_whole(path, replaces=is_calibration) as file:
            file.write(json.dumps(content) + "\n")


def check_connected(levels: np.ndarray) -> None:
    """Raise if a channel's level, as an amplitude, is far under the others'."""
    weak = np.flatnonzero(levels <= _WEAKEST_GAIN * levels.max())
    if len(weak):
        raise ValueError(f"gains: channel {weak[0]} is more than 30 dB under the strongest; is it connected?")


def is_calibration(path: Path) -> bool:
    """Whether the file is one that `load_calibration` reads."""
    try:
        load_calibration(path)
    except ValueError:
        return False
    return True


def load_calibration(path: str | os.PathLike) -> Calibration:
    """Read a file that `Calibration.save` wrote."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _MAX_FILE_BYTES or not path.is_file():
            raise ValueError("it is far too large, or not a file")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if content["version"] not in range(1, VERSION + 1):
            raise ValueError(f"it has version {content['version']!r}, and this release reads up to version {VERSION}")
        given = {name: content[name] for name in _stored_names() if name in content or name == "gains"}
        return Calibration(**{name: _unlisted(name, value) for name, value in given.items()}, from_file=True)
    except KeyError as missing:
        raise ValueError(f"{path}: not a usable calibration: it lacks {missing}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path}: not a usable calibration: {error}") from None


def _stored_names() -> list[str]:
    return [entry.name for entry in fields(Calibration) if entry.name != "from_file"]


def _listed(value: Any) -> Any:
    array = np.asarray(value)
    return (np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array).tolist()


def _unlisted(name: str, value: Any) -> Any:
    if value is None or name not in _ARRAYS or _ARRAYS[name][0] is not complex:
        return value
    pairs = np.array(value, float)
    if pairs.shape[-1:] != (2,):
        raise ValueError(f"{name} must hold [real, imaginary] pairs")
    return pairs[..., 0] + 1j * pairs[..., 1]
