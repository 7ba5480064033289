"""What the survey says of one transmitter."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..dsp.matrices import inner_product
from ..identification.doubts import Doubt, Doubted
from ..identification.response import Response

_REACH = 1.5  # bandwidths to each side of its centre, within which an emitter has skirts


class Correction(NamedTuple):
    """Each channel's DC, and its e in x = s + e conj(s)."""

    dc: np.ndarray
    image: np.ndarray


@dataclass(frozen=True, eq=False)
class Emitter(Doubted):
    """One transmitter on one channel. Frequencies are in Hz, or in cycles a sample where no sample rate is known.

    Attributes
    ----------
    id
        Stays with the emitter from update to update.
    frequency, bandwidth
        Its centre, with the tuning added, and the width that holds 99% of its power.
    power, snr_db
        At one antenna while it is on: in the input's units squared, and over the noise in its own band.
    improper
        Whether it is improper at its own carrier, as BPSK, MSK and AM are.
    column
        (channels,), of unit norm: how it reaches the antennas now, or did when last heard.
    bursts
        The (start, stop) samples in which it was on. An update lists only the latest.
    num_bursts, samples_on_air
        Of all its bursts.
    doubts
        Why the data does not support it, as flags; `reliable` and `reason` follow from them.
    uncertainty
        The expected error of `column`, relative to its norm.
    response
        Its column across its band, in cycles a sample from the tuning; None where one column serves.
    trail
        (channels, n): its columns through the latest update. There is more than one only while it moves.
    active
        Whether it was on during the latest update.
    sample_rate, tuning, num_retunes
        The receiver's state when `column` was measured. Columns from before a retune do not compare with later ones.
    correction, neighbours
        For `extract`: the receiver's faults, and the emitters on or beside its channel. An update lists no neighbours.
    earlier
        The same emitter as it was heard under earlier tunings, each with its own column and bursts.
    """

    id: int
    frequency: float
    bandwidth: float
    power: float
    snr_db: float
    improper: bool
    column: np.ndarray
    bursts: tuple[tuple[int, int], ...] = ()
    num_bursts: int = 0
    samples_on_air: int = 0
    doubts: Doubt = Doubt.NONE
    uncertainty: float = 0.0
    response: Response | None = field(default=None, repr=False)
    trail: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), complex), repr=False)
    active: bool = True
    sample_rate: float | None = None
    tuning: float = 0.0
    num_retunes: int = 0
    correction: Correction | None = field(default=None, repr=False)
    neighbours: tuple["Emitter", ...] = field(default=(), repr=False)
    earlier: tuple["Emitter", ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.trail.size:
            object.__setattr__(self, "trail", self.column[:, None])

    @property
    def offset(self) -> float:
        """Its centre in cycles a sample from the tuning."""
        return (self.frequency - self.tuning) / (self.sample_rate or 1)

    @property
    def width(self) -> float:
        """Its bandwidth in cycles a sample."""
        return self.bandwidth / (self.sample_rate or 1)

    @property
    def reach(self) -> float:
        """How far to each side of its centre it is extracted, in cycles a sample."""
        return _REACH * self.width

    def among(self, others: Iterable["Emitter"]) -> "Emitter":
        """The emitter with those of `others` as its neighbours that it must be separated from."""
        near = [
            replace(other, bursts=(), neighbours=(), earlier=())
            for other in others
            if abs(other.frequency - self.frequency) < _REACH * self.bandwidth + other.bandwidth
            and other.num_retunes == self.num_retunes
            and other.id != self.id
        ]
        return replace(self, neighbours=tuple(near))

    def in_phase_with(self, column: np.ndarray) -> "Emitter":
        """The same, with the phase of its columns, which is arbitrary, turned to that of `column`."""
        turn = np.exp(1j * np.angle(inner_product(self.column, column)))
        response = self.response and replace(self.response, columns=self.response.columns * turn)
        return replace(self, column=self.column * turn, response=response)

    def visits(self) -> list["Emitter"]:
        """The emitter under each of its tunings, with the bursts of that tuning alone."""
        if not self.earlier:
            return [self]
        own = self.bursts[sum(len(visit.bursts) for visit in self.earlier) :]
        return [*self.earlier, replace(with_bursts(self, own), earlier=())]

    def columns_at(self, frequencies: np.ndarray) -> np.ndarray:
        """Its unit columns, (channels, frequencies), at `frequencies` in cycles a sample from the tuning."""
        if self.response is None:
            return np.repeat(self.column[:, None], len(frequencies), axis=1)
        return self.response.at(frequencies)


def with_bursts(emitter: Emitter, bursts: Iterable[tuple[int, int]]) -> Emitter:
    """`emitter` with just these `bursts`."""
    bursts = tuple(bursts)
    on_air = sum(stop - start for start, stop in bursts)
    return replace(emitter, bursts=bursts, num_bursts=len(bursts), samples_on_air=on_air)


def from_visits(visits: list[Emitter], emitter_id: int) -> Emitter:
    """The inverse of `Emitter.visits`."""
    visits = [replace(visit, id=emitter_id) for visit in visits]
    bursts = (span for visit in visits for span in visit.bursts)
    return replace(with_bursts(visits[-1], bursts), earlier=tuple(visits[:-1]))


def with_neighbours(emitters: Iterable[Emitter]) -> tuple[Emitter, ...]:
    """`emitters` by rising frequency, each with its neighbours under each tuning."""
    visits = {emitter.id: emitter.visits() for emitter in emitters}
    by_tuning: dict[int, list[Emitter]] = {}
    for visit in (visit for own in visits.values() for visit in own):
        by_tuning.setdefault(visit.num_retunes, []).append(visit)
    found = [from_visits([v.among(by_tuning[v.num_retunes]) for v in own], key) for key, own in visits.items()]
    return tuple(sorted(found, key=lambda emitter: (emitter.frequency, emitter.id)))
