"""Check one box against the emitters that are known: who is on, when, and whether anything else is."""

from functools import cached_property

import numpy as np

from ..dsp.moments import DYNAMIC_RANGE, unit
from ..tracking.emitters import Span, Track, union
from .activity import Activity, fit_activity, on_spans
from .boxes import INDEPENDENT
from .cutout import CutOut
from .transformer import OCCUPIED

_WEAKEST = 2.2  # the eigenvalue over the noise from which something is unexplained
_FLOOR_ERROR = 4.0
_HARMFUL = 0.05  # of an emitter's power, for what is unexplained beside it to put it in doubt
_FAINT = 0.7  # the SNR of a beam under which a cell is no evidence of an emitter
_EVIDENCE = 25.0  # the log-likelihood that it takes to be on
_COHERENT = 0.2  # between two beams, beyond chance, when their columns are wrong
_SLICE_SAMPLES = 4.0  # independent ones
_STEADY_PAUSE = 8  # slices; a steady signal fades for so long by chance


class Check:
    """The fit of `tracks` to `cut`. Those that are not on in it are left out of `tracks` and of every array.

    Attributes
    ----------
    columns
        (cells, tracks, channels).
    misfit
        Over 1 if the tracks do not explain the box.
    """

    def __init__(self, cut: CutOut, tracks: list[Track], columns: np.ndarray | None = None) -> None:
        self.cut, self.tracks, channels = cut, tracks, cut.spectra.num_channels
        if columns is None:
            columns = np.empty((len(cut.starts), len(tracks), channels), complex)
            for index, track in enumerate(tracks):
                columns[:, index] = track.columns(cut.box.low, cut.box.high, cut.cell_width)
        self._fit_cells(columns)
        self._timed: tuple[list[list[Span]], Activity, int] | None = None
        self._spans_on: list[list[Span]] | None = None
        self.misfit = 0.0
        if len(self.tracks) >= channels and not (len(self.tracks) == channels and self.is_steady):
            # So many columns explain any covariance. In a slice of time, few of them are on.
            apart = self._apart() if cut.is_whole else []
            self.tracks = tracks
            spans, fit, length = self._timed = self._time()
            spans = [found or [cut.span] * (track in apart) for track, found in zip(tracks, spans, strict=True)]
            on = [index for index, found in enumerate(spans) if found]
            self.misfit = max(_incoherence(fit, _SLICE_SAMPLES), 2.0 * bool(self._unexplained_spans(fit, length)))
            self.tracks = [tracks[index] for index in on]
            self._fit_cells(np.ascontiguousarray(columns[:, on]), keep_all=True)
            self._spans_on = [spans[index] for index in on]
        limits = np.maximum((1 + (np.sqrt(channels) + 3) / np.sqrt(cut.cell_samples)) ** 2, _WEAKEST)
        # What rises alike in every direction is the noise floor.
        self._rest = np.clip((channels * self.fit.mean - self.fit.largest) / (channels - 1), 1, _FLOOR_ERROR)
        self._misfits = self.fit.largest / (self._rest * limits)
        self.misfit = max(self.misfit, float(self._misfits.max()))
        if 1 < len(self.tracks) <= channels:
            self.misfit = max(self.misfit, _incoherence(self.fit, 4.0))

    def _apart(self) -> list[Track]:
        """The tracks that have cells to themselves. They are on, even if a strong one hides them in slices of time."""
        is_clear = self.snr > 3
        alone = (is_clear & (is_clear.sum(axis=1, keepdims=True) == 1)).sum(axis=0)
        return [track for track, cells in zip(self.tracks, alone, strict=True) if cells > len(is_clear) / 8]

    def _fit_cells(self, columns: np.ndarray, keep_all: bool = False) -> None:
        cut = self.cut
        fit = fit_activity(cut.covariances, cut.noise, columns, float(cut.cell_samples[0]), DYNAMIC_RANGE)
        snr = fit.powers / fit.beam_noise
        on = cut.cell_samples @ ((snr - np.log1p(snr)) * (snr > _FAINT)) > _EVIDENCE
        if keep_all or on.all():
            self.columns, self.fit, self.snr = columns, fit, snr
        else:
            self.tracks = [track for track, is_on in zip(self.tracks, on, strict=True) if is_on]
            self._fit_cells(np.ascontiguousarray(columns[:, on]), keep_all=True)

    @property
    def is_noise(self) -> bool:
        """Whether the box holds no more than a rise of the noise."""
        return self.misfit <= 1 and bool(self._rest.mean() > OCCUPIED)

    def in_doubt(self) -> np.ndarray:
        """For each track, whether enough is unexplained in its own cells to make its column wrong."""
        powers, cut = self.fit.powers, self.cut
        loaded = cut.noise.mean(axis=1) + DYNAMIC_RANGE * np.einsum("cqq->c", cut.covariances).real
        left = (self._misfits > 1) * (self.fit.largest - 1) * loaded
        return left @ powers > _HARMFUL * (powers**2).sum(axis=0)

    def widened(self) -> "Check":
        """The check with each track's column allowed in the whole box."""
        flat = np.array([track.column for track in self.tracks])
        return Check(self.cut, self.tracks, np.where(self.columns.any(axis=2, keepdims=True), self.columns, flat))

    def corrected(self, most: float) -> "Check | None":
        """The check with the columns that the data suggests, unless a known one would turn by more than sin² `most`."""
        columns, clear = unit(self.fit.columns), self.snr > 3
        turns = (1 - np.abs((columns * self.columns.conj()).sum(axis=2)) ** 2) * clear
        if not self.tracks or any(
            t > most and not track.is_new for t, track in zip(turns.max(axis=0), self.tracks, strict=True)
        ):
            return None
        return Check(self.cut, self.tracks, np.where(clear[..., None], columns, self.columns))

    @cached_property
    def is_steady(self) -> bool:
        """Whether every track is on for the whole block."""
        cut = self.cut
        if not cut.is_whole:
            return False
        if len(self.tracks) == 1:
            # Pauses show as a level that varies more than a Gaussian signal's would.
            excess = cut.spectra.levels[cut.rows, cut.box.low : cut.box.high].mean(axis=1) - 1
            powers = cut.per_bin(self.fit.powers[:, 0])
            chance = np.sqrt(powers @ powers / INDEPENDENT) / powers.sum() * (1 + 1 / max(excess.mean(), 0.1))
            if excess.std() < 1.3 * chance * excess.mean() and excess.min() > excess.mean() / 8:
                return True
        self._timed = self._timed or self._time()
        pause, (start, stop) = _STEADY_PAUSE * self._timed[2], cut.span
        return all(len(union([(start, start), *found, (stop, stop)], pause)) == 1 for found in self._timed[0])

    @cached_property
    def spans(self) -> list[list[Span]]:
        """When each track is on."""
        if self._spans_on is not None:
            return self._spans_on
        if self.is_steady:
            return [[self.cut.span] for _ in self.tracks]
        # What is too weak to show in slices is spread over the box.
        self._timed = self._timed or self._time()
        is_spread = [self.cut.is_whole and track.share_in(*self.cut.box[2:]) > 0.5 for track in self.tracks]
        return [found or [self.cut.span] * spread for found, spread in zip(self._timed[0], is_spread, strict=True)]

    def extent(self) -> float:
        """The independent samples in what is unexplained: its duration times its bandwidth."""
        self._timed = self._timed or self._time()
        _, fit, length = self._timed
        in_time, in_frequency = np.maximum(fit.mean - 2, 0), self.cut.per_bin(np.maximum(self.fit.mean - 1, 0))
        if in_time.max() < 2 or not in_frequency.any():
            return np.inf
        duration, width = (
            excess.sum() ** 2 / (excess @ excess) for excess in (in_time, in_frequency * self.cut.kept + 1e-9)
        )
        return float(duration * length * width / self.cut.spectra.size)

    def news(self) -> list[Span]:
        """When something is on that the tracks do not explain. Clicks are too short to count."""
        self._timed = self._timed or self._time()
        _, fit, length = self._timed
        if found := self._unexplained_spans(fit, length):
            return found
        if _incoherence(fit, _SLICE_SAMPLES) > 1:
            pair = np.unravel_index(np.argmax(fit.coherence * np.sqrt(fit.shared)), fit.shared.shape)
            weaker = (fit.powers / fit.beam_noise)[:, pair].min(axis=1)
            return self._spans(weaker, np.ones(len(weaker)), _SLICE_SAMPLES, length)
        return []

    def brief_spans(self) -> list[Span]:
        """When the tracks are on that are not on throughout. One of them may be standing in for something new."""
        length = self.cut.span[1] - self.cut.span[0]
        return [span for spans in self.spans for span in spans if span[1] - span[0] < 0.9 * length]

    def _time(self) -> tuple[list[list[Span]], Activity, int]:
        """Each track's spans, the fit of the slices that they come from, and the samples in a slice."""
        cut, channels = self.cut, self.cut.spectra.num_channels
        covariances, length = cut.slices(_SLICE_SAMPLES)
        columns = unit(np.array([track.column for track in self.tracks], complex).reshape(1, -1, channels) * cut.scales)
        allowance = DYNAMIC_RANGE + max((track.spread for track in self.tracks if not track.is_new), default=0)
        fit = fit_activity(covariances, np.ones((1, channels)), columns, _SLICE_SAMPLES, allowance, full=False)
        spans = [self._spans(p, v, _SLICE_SAMPLES, length) for p, v in zip(fit.powers.T, fit.beam_noise.T, strict=True)]
        return spans, fit, length

    def _unexplained_spans(self, fit: Activity, length: int) -> list[Span]:
        samples = _SLICE_SAMPLES * self.cut.spectra.num_channels
        return self._spans(fit.mean - 1, np.ones(len(fit.mean)), samples, length)

    def _spans(self, powers: np.ndarray, noise: np.ndarray, samples: float, length: int) -> list[Span]:
        (start, stop), spectra = self.cut.span, self.cut.spectra
        goes_on = start == spectra.start and not spectra.is_first, stop == spectra.stop and not spectra.is_last
        found = on_spans(powers, noise, samples, np.inf, *goes_on)
        spans = [(start + first * length, min(start + last * length, stop)) for first, last in found.tolist()]
        return [span for span in spans if span[0] < span[1]]


def _incoherence(fit: Activity, samples: float) -> float:
    """Over 1 if two beams carry the same signal, each cell having so many independent `samples` of it."""
    return float((fit.coherence / (_COHERENT + 3 / np.sqrt(samples * fit.shared + 1e-9))).max(initial=0))
