"""Count every frame of a stream, searching in full only where something may have changed.

After a few searches agree, the next frames get three cheap tests. The whitened powers are unchanged; each known line is
still in its transmitter's beam; and one quadratic form Σ m_i y_i² has no line at a new frequency. The weights m
change from frame to frame, so no column stays hidden. A frame that fails is searched, and so is one now and then.
All of this depends on the frames alone, never on how they are batched.
"""

import numpy as np

from ..dsp.compiled import kernel, read_only
from ..dsp.fft import aligned, fft, transform_into
from ..dsp.imbalance import apply_filters, real_filters
from ..dsp.moments import CACHED_VALUES, Moments, power
from .analysis import BatchAnalysis, FrameAnalysis
from .lines import WINDOW, phasor, relative_power

_AGREEING = 3  # searches in a row, before any frame goes without one
_MOST_FOLLOWED = 2**21  # samples between searches
_MOST_SEARCHED = 64  # frames between attempts to follow, while those fail
_SIGMAS = 4.5  # by which a power may change
_KEPT_CIRCULARITY = 0.7  # the share of it under which a line has gone
_FALSE_ALARM = 1e-5  # of a new line in white noise; it only costs a search
_LINE_REACH = 3  # bins on each side that belong to a known line


class Follower:
    """The improper count of consecutive frames, with the receiver model."""

    def __init__(self) -> None:
        self._reference: _Reference | None = None
        self._count, self._agreeing = -1, 0
        self._searches = self._frames_left = 1  # frames in a run of searches; in this run, or to follow

    def follow(self, batch: BatchAnalysis) -> tuple[np.ndarray, np.ndarray]:
        """The counts (frames,) of the stream's next `batch`, and its largest circularities (frames, channels)."""
        counts, circularity = np.empty(len(batch), int), np.zeros(batch.moments.mean.shape)
        channels, done = circularity.shape[1], 0
        while done < len(batch):
            stop = min(done + self._frames_left, len(batch))
            if self._reference is None:
                for index, frame in enumerate(batch.search_together(range(done, stop)), done):
                    counts[index], found = frame.num_improper, frame.search.circularity[:channels]
                    circularity[index, : len(found)] = found
                    self._note_search(frame)
                done = stop
            else:
                stop = min(stop, done + self._reference.most_frames)
                held = self._reference.unchanged(batch.moments[done:stop])[:, :channels]
                counts[done : done + len(held)] = self._count
                circularity[done : done + len(held), : held.shape[1]] = held
                done += len(held)
                self._frames_left -= len(held)
                if done < stop or not self._frames_left:
                    self._start_searching(self._reference.age >= _AGREEING)
        return counts, circularity

    def _note_search(self, frame: FrameAnalysis) -> None:
        self._agreeing = self._agreeing + 1 if frame.num_improper == self._count else 1
        self._count = frame.num_improper
        self._frames_left -= 1
        if self._frames_left:
            return
        if self._agreeing >= _AGREEING and frame.usable and (reference := _Reference(frame)).sees_its_lines:
            # A count that is wrong by chance is soon checked again; one that keeps coming back is trusted longer.
            most = max(_MOST_FOLLOWED // frame.num_samples, _AGREEING)
            self._reference, self._frames_left = reference, min(2 ** min(self._agreeing, 20), most)
        else:
            self._start_searching(False)

    def _start_searching(self, following_paid: bool) -> None:
        """Where following does not pay, search ever more frames together."""
        self._searches = self._frames_left = 1 if following_paid else min(2 * self._searches, _MOST_SEARCHED)
        self._reference = None


class _Reference:
    """What a searched `frame` showed, in the form that tests later frames cheaply."""

    def __init__(self, frame: FrameAnalysis) -> None:
        search, samples = frame.search, frame.num_samples
        self.age, self.most_frames = 0, max(CACHED_VALUES // samples, 1)
        self._rank, self._circularity = frame.rank, search.circularity
        self._whitener = frame.whitener
        self._usual_power = samples / max(samples - frame.rank, 1)  # the inverse of an estimate is biased
        centred = (frame.samples - frame.mean[:, None]).astype(np.complex64)
        # A component's power differs between two frames with a variance of 2 / its independent samples.
        self._precisions = _independent_samples(self._whitener.astype(np.complex64) @ centred) / 2

        filters = np.concatenate([search.whitener, search.beamformers])
        self._weights = real_filters(filters, search.image, frame.mean)[0]
        phasors = [phasor(-transmitter.main_lines[0], samples) for transmitter in search.transmitters]
        self._phasors = np.array(phasors, np.complex64).reshape(-1, samples)
        self._y = aligned((len(filters), samples))  # scratch, like the next three
        self._forms, self._spectra = (aligned((self.most_frames, samples)) for _ in range(2))
        self._score = np.empty((self.most_frames, samples), np.float32)
        self._unknown = np.ones(samples, bool)
        known = np.rint(np.array(search.line_frequencies) * samples).astype(int)
        self._unknown[np.add.outer(known, np.arange(-_LINE_REACH, _LINE_REACH + 1)) % samples] = False

        self._in_beams = self._measure(frame.samples[None], frame.mean[None])[0][0]
        self.sees_its_lines = bool((self._in_beams > _KEPT_CIRCULARITY * self._circularity).all())

    def unchanged(self, moments: Moments) -> np.ndarray:
        """The circularities, falling, in as many of the next frames as pass in a row: (frames, sources)."""
        in_beams, forms = self._measure(moments.frames, moments.mean)
        kept = in_beams / self._in_beams
        passed = (moments.rank == self._rank) & (kept > _KEPT_CIRCULARITY).all(axis=1)
        passed &= self._has_its_powers(moments.covariance)
        passed[self._with_new_lines(forms)] = False
        count = len(passed) if passed.all() else int(passed.argmin())
        self.age += count
        return -np.sort(-np.minimum(kept[:count] * self._circularity, 1))

    def _has_its_powers(self, covariance: np.ndarray) -> np.ndarray:
        """Whether each whitened component, and their weighted sum, is within its sampling noise: (frames,)."""
        changes = (self._whitener @ covariance * self._whitener.conj()).real.sum(axis=2) - self._usual_power
        each = (changes**2 * self._precisions).max(axis=1)
        together = (changes * self._precisions).sum(axis=1) ** 2 / self._precisions.sum()
        return np.maximum(each, together) < _SIGMAS**2

    def _with_new_lines(self, forms: np.ndarray) -> np.ndarray:
        """The frames whose `forms` (frames, samples) have a line that the search did not find."""
        count, bins = forms.shape
        spectra, score, threshold = self._spectra[:count], self._score[:count], np.log(bins / _FALSE_ALARM)
        transform_into(forms, spectra)
        relative_power(spectra[:, None], score)
        frame, peak = np.divmod(np.flatnonzero(score > threshold), bins)
        frame, peak = frame[self._unknown[peak]], peak[self._unknown[peak]]
        # A narrow signal's square stands over the floor too, but not over the bins beside it.
        beside = (peak[:, None] + np.r_[-(WINDOW // 2) : -1, 2 : WINDOW // 2 + 1]) % bins
        return frame[power(spectra[frame, peak]) > threshold * power(spectra[frame[:, None], beside]).mean(axis=1)]

    def _measure(self, frames: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each beam's circularity at its line, (frames, sources), and the quadratic forms, (frames, samples)."""
        in_beams, forms = np.empty((len(frames), len(self._phasors))), self._forms[: len(frames)]
        _beams_and_forms(frames, means, self._weights, self._phasors, self.age, self._y, in_beams, forms)
        return in_beams, forms


def _independent_samples(y: np.ndarray) -> np.ndarray:
    """(Σ S)² / Σ S² over the bins of each row's spectrum S. Two neighbouring bins give S² without bias."""
    spectrum = power(fft(y)).astype(float)
    total, squares = spectrum.sum(axis=1), (spectrum * np.roll(spectrum, 1, axis=1)).sum(axis=1)
    return total**2 / np.maximum(squares, total**2 / y.shape[1])


@kernel(f"void({read_only('c8', 3)}, c16[:, ::1], c8[:, :, ::1], c8[:, ::1], i8, c8[:, ::1], f8[:, ::1], c8[:, ::1])")
def _beams_and_forms(
    frames: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    phasors: np.ndarray,
    age: int,
    y: np.ndarray,
    in_beams: np.ndarray,
    forms: np.ndarray,
) -> None:
    """Fill the last three. The rows of `weights` whiten, and the last ones make a beam for each row of `phasors`."""
    rows, samples = len(weights), frames.shape[2]
    components = rows - len(phasors)
    offsets = np.empty(rows, np.complex64)
    for frame in range(len(frames)):
        for row in range(rows):
            offset = 0j
            for channel in range(frames.shape[1]):
                mean = means[frame, channel]
                offset += weights[row, channel, 0] * mean.real + weights[row, channel, 1] * mean.imag
            offsets[row] = offset
        apply_filters(frames[frame], weights, offsets, y)
        form = forms[frame]
        for row in range(components):
            # The golden angle spreads the phases evenly over the frames.
            weight, values = np.complex64(np.exp(2.399963j * row * (age + frame + row)) / np.sqrt(components)), y[row]
            if row:
                for n in range(samples):
                    form[n] += weight * (values[n] * values[n])
            else:
                for n in range(samples):
                    form[n] = weight * (values[n] * values[n])
        for source in range(len(phasors)):
            beam, phasor = y[components + source], phasors[source]
            real = imag = total = np.float32(0)
            for n in range(samples):
                term = beam[n] * beam[n] * phasor[n]
                real, imag = real + term.real, imag + term.imag
                total += beam[n].real * beam[n].real + beam[n].imag * beam[n].imag
            in_beams[frame, source] = np.hypot(real, imag) / total
