"""What a stream's filters remember of each source: its phase, its band, and where to put its null when it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..dsp import checks
from ..dsp.matrices import inner_product
from ..dsp.moments import power
from ..identification.result import Identification
from .columns import in_phase_with, with_smooth_phase

WINDOW = 32768  # samples from which a stream's FIR filters are made
REMEMBERED_SAMPLES = 2**26

_SAME_SOURCE = 0.9  # the squared cosine between two columns; a null so near a source would also cost it 10 dB
_OTHER_SOURCE = 0.2  # the squared cosine below which the old columns cannot hold the phase
_CHANCE_CHANGE = 10  # times its variance, by which a column may differ without having moved
_FADING = 0.7  # of a present source's remembered power, that each design keeps
_HARMFUL = 0.5  # of a present source's power, for an absent one to keep its null
_JUST_HEARD = 2**18  # samples
_FAINT = 0.1  # of its power
_HALF_LIFE = 2**22  # samples after which an absent source counts half in the contest for a null


@dataclass(frozen=True)
class Footprint:
    """One source. Its arrays have one bin if it is flat."""

    columns: np.ndarray  # (bins, channels), of unit norm
    reference: np.ndarray  # the columns to which its output's phase is held
    powers: np.ndarray  # (bins,): the highest of late
    band: np.ndarray  # (bins,): where its output is not masked
    num_samples: int  # from which the columns were estimated
    heard_at: int  # the stream's sample count
    is_guess: bool = False  # the source has only been heard far under another, which hides a part of its columns
    was_guess: bool = False  # ever; its output then keeps the gain that it began with

    @property
    def is_flat(self) -> bool:
        return len(self.columns) == 1

    def holds(self, columns: np.ndarray, band: np.ndarray) -> bool:
        """Whether a source with these `columns` (bins or 1, channels) in `band` (bins,) could be a piece of this one.

        Until a whole window has been seen, this one's band may be wider than it has shown.
        """
        cosines = power((self.columns.conj() * columns).sum(axis=1))
        return bool(cosines[band].mean() > _SAME_SOURCE and ((self.band & band).any() or self.num_samples < WINDOW))

    def phase_only(self) -> "Footprint":
        """One that hands on nothing but the output's phase."""
        return replace(self, powers=0 * self.powers, band=np.zeros(1, bool), num_samples=0)

    def likeness(self, columns: np.ndarray) -> np.ndarray:
        """The mean squared cosine over its spectrum to each of `columns` (bins or 1, channels, sources)."""
        cosines = power((self.reference.conj()[..., None] * columns).sum(axis=1))
        return np.average(cosines, axis=0, weights=np.broadcast_to(self.powers + 1e-300, len(cosines)))


class Memory:
    """Footprints by source id. An interferer that only the filters noticed has a negative one."""

    def __init__(self) -> None:
        self.footprints: dict[int, Footprint] = {}

    def recall(self, ids: Sequence[int], columns: np.ndarray) -> list[Footprint | None]:
        """Those of the present sources. One with a new id takes over that of an absent source with its `columns`."""
        for key in [key for key in self.footprints if key not in ids]:
            likeness = self.footprints[key].likeness(columns) * [source not in self.footprints for source in ids]
            if likeness.max(initial=0) > _SAME_SOURCE:
                self.footprints[ids[likeness.argmax()]] = self.footprints.pop(key)
        return [self.footprints.get(source) for source in ids]

    def absent(self, ids: Sequence[int], columns: np.ndarray, now: int) -> dict[int, Footprint]:
        """The sources that would do most harm if they returned, as many as there are antennas to spare."""

        def threat(item: tuple[int, Footprint]) -> float:
            return float(item[1].powers.mean() * 0.5 ** ((now - item[1].heard_at) / _HALF_LIFE))

        gone = sorted((item for item in self.footprints.items() if item[0] not in ids), key=threat, reverse=True)
        for rank, (key, footprint) in enumerate(gone):
            if rank >= checks.MAX_SOURCES or now - footprint.heard_at > REMEMBERED_SAMPLES:
                del self.footprints[key]
        weakest = min((self.footprints[source].powers.mean() for source in ids if source in self.footprints), default=0)
        chosen: dict[int, Footprint] = {}
        for key, footprint in gone:
            others = [columns, *(other.columns[..., None] for other in chosen.values())]
            if (
                key in self.footprints
                and len(ids) + len(chosen) < columns.shape[1]
                and footprint.powers.mean() > _HARMFUL * weakest
                and all(footprint.likeness(each).max() < _SAME_SOURCE for each in others)
            ):
                chosen[key] = footprint
        return chosen

    def ghosts(self, sources: Identification, now: int) -> np.ndarray:
        """Which `sources` are doubtful newcomers, too faint to be given the null of a jammer that was just heard."""
        ids, channels = sources.source_ids.tolist(), len(sources.mixing)
        gone = [each for key, each in self.footprints.items() if key not in ids and now - each.heard_at < _JUST_HEARD]
        if sources.reliable or len(ids) < channels or not gone:
            return np.zeros(len(ids), bool)
        is_faint = sources.powers * channels < _FAINT * max(each.powers.mean() for each in gone)
        is_known = np.max([each.likeness(sources.mixing[None]) for each in gone], axis=0) > _SAME_SOURCE
        is_ghost = is_faint & ~is_known & np.array([source not in self.footprints for source in ids])
        return is_ghost & ~is_ghost.all()

    def unused_id(self) -> int:
        return min([0, *self.footprints]) - 1


def held_column(column: np.ndarray, before: Footprint | None) -> np.ndarray:
    """A flat `column` (channels,), in phase with the source's last columns."""
    if not before:
        return column
    return column * np.exp(1j * np.angle(inner_product(column, (before.powers + 1e-300) @ before.columns)))


def flat_footprint(column: np.ndarray, level: float, before: Footprint | None, now: int) -> Footprint:
    """Of a source with this `column` and power."""
    peak = max(level, _FADING * before.powers.mean()) if before else level
    return Footprint(column[None], column[None], np.array([peak]), np.zeros(1, bool), 0, now)


def renewed(seen: Footprint, variances: np.ndarray, before: Footprint | None, is_listed: bool) -> Footprint:
    """What is `seen` now, whose columns have these `variances` (bins,), with what it does not better from `before`."""
    columns, powers = seen.columns, seen.powers
    likeness = before.likeness(columns[..., None])[0] if before else 0
    if not before or likeness < _OTHER_SOURCE:
        smooth = _smoothest(columns, powers, columns * (np.arange(len(powers)) == powers.argmax())[:, None])
        return replace(seen, columns=smooth, reference=smooth, was_guess=seen.is_guess)
    # A stream's first frames give rough columns, and so a rough phase.
    reference = (
        _smoothest(columns, powers, before.columns) if seen.num_samples > before.num_samples else before.reference
    )
    columns = in_phase_with(columns, reference)
    change = power(in_phase_with(before.columns, columns) - columns).sum(axis=1)
    was_better = before.powers * before.num_samples > 2 * powers * seen.num_samples
    is_kept = was_better & (change < np.minimum(_CHANCE_CHANGE * variances, 1 - _SAME_SOURCE))
    is_heard = is_listed or powers.mean() > before.powers.mean() / 4
    return Footprint(
        np.where(is_kept[:, None], in_phase_with(before.columns, columns), columns),
        reference if likeness > _SAME_SOURCE else columns,
        np.maximum(powers, before.powers * (_FADING if is_heard else 1)),
        seen.band | before.band,
        max(seen.num_samples, before.num_samples),
        seen.heard_at if is_heard else before.heard_at,
        seen.is_guess,
        before.was_guess,
    )


def _smoothest(columns: np.ndarray, powers: np.ndarray, near: np.ndarray) -> np.ndarray:
    """`columns` with the phase that changes least over frequency, which gives the shortest filter.

    Its one jump lies opposite the band, and as a whole it is in phase with the columns `near`.
    """
    bins = len(powers)
    centre = np.angle(powers @ np.exp(2j * np.pi * np.arange(bins) / bins)) / (2 * np.pi)
    order, smooth = np.roll(np.arange(bins), -round((centre + 0.5) * bins)), np.empty_like(columns)
    smooth[order] = with_smooth_phase(columns[order])
    return smooth * np.exp(1j * np.angle(powers @ (smooth.conj() * near).sum(axis=1)))
