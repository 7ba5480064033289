"""The quick check of a channel whose emitters are known and have held still."""

import numpy as np

from ..dsp.moments import DYNAMIC_RANGE, power, unit
from ..tracking.emitters import Span, Track
from .activity import on_spans
from .boxes import INDEPENDENT
from .fixed_beams import ALLOWANCE, Beams
from .spectra import Spectra

LONG_BURST = 10  # hops; the edges of a shorter burst or pause need the samples themselves

_CHANGE = 0.08  # in the level that is left over, beside a share of the emitters' own
_SHORTEST = 0.01  # of an emitter's level: what its shortest burst leaves in a spectrum
_DIP = 8.0  # by this factor from its level, a spectrum is neither on nor off


class Watch:
    """Fixed beams on `tracks`, fewer than the channels, in the bins from `low` to `high`."""

    def __init__(self, spectra: Spectra, low: int, high: int, tracks: list[Track]) -> None:
        self.low, self.high, self.tracks = low, high, tracks
        self._floor, scales = spectra.floor, spectra.floor[:, low:high].T ** -0.5
        flat = np.array([track.column for track in tracks])[:, None]
        columns = np.array([track.columns(low, high) for track in tracks])
        columns = unit(np.where(columns.any(axis=2, keepdims=True), columns, flat) * scales)  # (tracks, bins, channels)
        probes, self._noise = columns[:0], np.ones(1)
        if len(tracks) > 1:
            basis, triangle = np.linalg.qr(columns.transpose(1, 2, 0))
            # Each probe passes its own emitter and none of the others.
            probes = np.linalg.solve(triangle + 1e-3 * np.eye(len(tracks)), basis.conj().swapaxes(1, 2)).swapaxes(0, 1)
            self._noise, columns = power(probes).sum(axis=2).mean(axis=1), basis.transpose(2, 0, 1)
        self.beams = Beams(low, (np.concatenate([columns.conj(), probes]) * scales).swapaxes(1, 2), len(tracks))
        self._owned = [track.lies_in(low, high) for track in tracks]
        self._energy = spectra.floor[:, low:high].mean() * (high - low) / (2 * spectra.num_channels)
        self._usual = 0.0  # the level over the noise that the beams left at the last close look

    def clear(self, spectra: Spectra, rows: slice) -> None:
        """Take the emitters out of the levels of `rows`, so that a burst under them still shows."""
        left, envelopes = self.beams.measure(spectra.values[rows], spectra.levels[rows])
        levels, inner = spectra.levels[rows, self.low : self.high], slice(1, -1) if len(left) > 2 else slice(None)
        self._usual = self._excess(float(levels[inner].mean(dtype=float)), envelopes[:, inner])
        levels[:] = left

    def suits(self, spectra: Spectra) -> bool:
        """Whether its beams hold for this block, which has no abrupt edge."""
        return spectra.floor is self._floor and not (spectra.is_first or spectra.is_last)

    def follow(self, spectra: Spectra) -> bool:
        """Give each track its time on air. False if that needs a closer look."""
        left, envelopes = spectra.seen_by(self.beams)
        level = float(spectra.profile[self.low : self.high].sum()) / (self.high - self.low)
        if self._excess(level, envelopes) > max(1.5 * self._usual, 0) + _CHANGE + DYNAMIC_RANGE / 2 * level:
            return False
        leak = 1.0
        if len(self.tracks) > 1:
            envelopes = envelopes[len(self.tracks) :]  # of the probes
            leak += ALLOWANCE * level * spectra.num_channels
        found, strays = [], np.zeros(len(left), bool)
        for track, is_owned, envelope, noise in zip(self.tracks, self._owned, envelopes, self._noise, strict=True):
            if is_owned:
                if (spans := self._spans(spectra, envelope, noise * leak, strays)) is None:
                    return False
                found.append((track, spans, (envelope[1:].sum() - noise * (len(left) - 1)) * self._energy))
        for track, spans, energy in found:
            if spans:
                track.repeat(spans, energy)
        left[strays] = spectra.levels[strays, self.low : self.high]  # for the search for bursts
        spectra.levels[:, self.low : self.high] = left
        spectra.profile[self.low : self.high], spectra.occupancy[self.low : self.high] = 1, 0
        return True

    def _excess(self, level: float, envelopes: np.ndarray) -> float:
        """What the beams leave of the mean `level`, beyond the noise."""
        beams, channels = len(self.tracks), len(self._floor)
        return level - (float(envelopes[:beams].sum()) / envelopes.shape[1] - beams) / channels - 1

    def _spans(self, spectra: Spectra, envelope: np.ndarray, noise: float, strays: np.ndarray) -> list[Span] | None:
        """When `envelope`, a beam's mean power in each spectrum, is on; None if that changes quickly.

        It marks as `strays` the spectra in the pauses that hold something: a click, or a very short burst.
        """
        count = len(envelope)
        if 2 * noise < envelope.sum() / count < _DIP * envelope.min():
            return [(spectra.start, spectra.stop)]
        samples, excess = INDEPENDENT * (self.high - self.low), envelope - noise
        spans, is_clear = [], np.zeros(count, bool)
        for first, last in on_spans(excess, np.full(count, noise), samples, np.inf, True, True).tolist():
            if first == 0 or last == count:  # at an open end it may not be on yet, or any more
                strong = first + np.flatnonzero(envelope[first:last] >= envelope[first:last].max() / (2 * _DIP))
                first, last = int(strong[0]) if first == 0 else first, int(strong[-1]) + 1 if last == count else last
            inner = excess[first + 2 * (first > 0) : last - 2 * (last < count)]
            if last - first < (5 if first == 0 or last == count else LONG_BURST):
                return None
            level = inner.sum() / len(inner)
            if inner.min() + noise < (level + noise) / _DIP:
                return None
            # An edge lies where the energy of the spectra around it would put it.
            start = first + 1.5 - min(excess[first - 1 : first + 2].sum() / level, 3) if first else 0
            stop = last - 2.5 + min(excess[last - 2 : last + 1].sum() / level, 3) if last < count else count - 1
            begin, end = (spectra.start + round(min(max(t, 0), count - 1) * spectra.hop) for t in (start, stop))
            spans.append((begin, end))
            is_clear[max(first - 1, 0) : last + 1] = True
        strays |= ~is_clear & (excess > max(noise * (0.3 + 8 / np.sqrt(samples)), _SHORTEST * excess.max()))
        return spans
