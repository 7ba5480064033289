"""A line resolved over frequency, which tells transmitters from their echoes and from cross terms.

The line at the conjugate cycle frequency α is the integral over f of the conjugate spectral correlation

    C(f) = E[Y(f) Y(α - f)ᵀ] = Σ_p S_p(f) a_p(f) a_p(α - f)ᵀ,

where a_p(f) is the response of transmitter p (Gardner, 1987, "Spectral correlation of modulated signals").
Echoes and unequal channels raise the rank of the integral, but at each f a transmitter still has rank one.
"""

from functools import cached_property, lru_cache, reduce

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.fft import aligned, fft, transform_into
from ..dsp.matrices import inverses
from ..dsp.moments import hermitian, power
from .lines import Line, phasor

_MOST_BANDS = 128  # a response changes little within one, for echoes up to a quarter as many samples late
_LEAST_BINS = 32  # in a band
_LOADING = 0.03  # of a band's power: what a response's change within the band may leak into other directions
_LEAST_SHARE = 0.15  # of a component's circularity that must be left when the stronger transmitters are taken out
_SIGMAS = 5  # by which an asymmetry, or two lines' agreement, must exceed chance
_TINY = 1e-30


class SpectralCorrelation:
    """Of whitened samples `y` (components, samples), in `num_bands` equal bands."""

    def __init__(self, y: np.ndarray, num_bands: int) -> None:
        self._samples, self._bands = y.shape[1], num_bands
        self._bins = num_bands * -(-self._samples // num_bands)
        self._tapered = aligned((len(y), self._bins))
        np.multiply(y, _taper(self._samples, self._bins), out=self._tapered[:, : self._samples])
        self._tapered[:, self._samples :] = 0
        self._direct = fft(self._tapered)
        self._mirrored_spectra: dict[Line, np.ndarray] = {}

    def is_cross_term(self, line: Line) -> bool:
        """Whether `line` comes from two signals at f and α - f, with nothing at α / 2.

        Then C(f) is `a bᵀ` on one side and `b aᵀ` on the other. A transmitter whose spectrum has a gap at its
        carrier, as with Manchester coding, has `a aᵀ` on both.
        """
        vectors = np.array(line.vectors)
        mirrored = np.dot(vectors.conj().astype(np.complex64), self._mirrored(line))
        weights = (vectors.conj() @ line.matrix @ hermitian(vectors)).conj().T @ vectors.conj()
        direct = np.dot(weights.astype(np.complex64), self._direct)
        if not _is_hollow(direct, mirrored, round(line.frequency * self._bins / 2)):
            return False
        is_upper = (np.arange(self._bins) - line.frequency * self._bins / 2) % self._bins < self._bins // 2
        upper, lower = (self._direct[:, side] @ mirrored[0, side] for side in (is_upper, ~is_upper))
        return bool(power(upper - lower).sum() > power(upper + lower).sum() / 4)

    def num_transmitters(self, line: Line) -> int:
        """The rank of C(f), among the vectors of `line`.

        The j-th singular component of every band is projected on the line's own phase and summed, so that noise
        averages out. That is the part of the line that j - 1 transmitters cannot explain.
        """
        beams = np.array(line.vectors, np.complex64).conj()
        direct = self._in_bands(beams @ self._direct)
        mirrored = self._in_bands(beams @ self._mirrored(line))
        correlation = direct @ mirrored.swapaxes(1, 2)
        if not self._is_asymmetric(direct, mirrored, correlation):
            return len(beams)
        left, circularity, right = np.linalg.svd(correlation.sum(axis=0))
        u, strengths, vh = np.linalg.svd(correlation)
        shares = np.einsum("bj,bjj->j", strengths, vh @ hermitian(left @ right) @ u).real
        needed = _LEAST_SHARE * circularity + _SIGMAS / 2 / np.sqrt(self._samples)
        return 1 + int(np.cumprod(shares[1:] > needed[1:]).sum())

    def _is_asymmetric(self, direct: np.ndarray, mirrored: np.ndarray, correlation: np.ndarray) -> bool:
        """Whether C(f) - C(f)ᵀ exceeds its sampling noise. With flat responses it is zero, whatever the spectra."""
        ours, theirs, mixed = power(direct), power(mirrored), direct * mirrored.conj()
        squares = ours @ theirs.swapaxes(1, 2) - (mixed @ hermitian(mixed)).real
        rows, columns = np.triu_indices(direct.shape[1], 1)
        variances = (squares + squares.swapaxes(1, 2))[:, rows, columns].astype(float) * _taper_loss(self._samples)
        asymmetry = power(correlation - correlation.swapaxes(1, 2))[:, rows, columns]
        # Weighted by power, a narrow signal shows best; weighted equally, sidebands beside a strong carrier do.
        # The bands at f and α - f hold the same terms, which doubles the variance of the sum.
        return any(
            ((asymmetry - variances) * weights).sum() > _SIGMAS * np.sqrt(2 * ((variances * weights) ** 2).sum())
            for weights in (1, 1 / (np.abs(variances) + _TINY))
        )

    def responses(self, line: Line) -> np.ndarray:
        """Σ_p a_p(f) a_p(f)ᴴ over the line's transmitters, each times its coherence: (bands, components, components).

        Y(α - f) is correlated with those transmitters alone, whatever else is on the air, so this is
        C(f) R(α - f)⁻¹ C(f)ᴴ, less what chance adds to it.
        """
        mirrored = self._in_bands(self._mirrored(line))
        correlation = (self._in_bands(self._direct) @ mirrored.swapaxes(1, 2)).astype(complex)
        covariance = mirrored.conj() @ mirrored.swapaxes(1, 2)
        precision = self._loaded_inverse(covariance)
        chance = np.einsum("bij,bji->b", precision, covariance).real / self.independent_bins
        return correlation @ precision @ hermitian(correlation) - self.covariance * chance[:, None, None]

    @property
    def independent_bins(self) -> float:
        """In a band."""
        return self._samples / self._bands / _taper_loss(self._samples)

    @cached_property
    def covariance(self) -> np.ndarray:
        """(bands, components, components); they add up to the identity."""
        bands = self._in_bands(self._direct)
        return (bands @ hermitian(bands)).astype(complex)

    @cached_property
    def _precision(self) -> np.ndarray:
        return self._loaded_inverse(self.covariance)

    def _loaded_inverse(self, covariance: np.ndarray) -> np.ndarray:
        level = np.einsum("bii->b", covariance).real + 1 / self._bands
        return inverses(covariance + _LOADING * level[:, None, None] * np.eye(covariance.shape[1]))

    def whitened(self, responses: np.ndarray) -> np.ndarray:
        """`responses` with each band whitened, which turns different transmitters away from each other."""
        return self._precision @ responses

    def agreement(self, first: np.ndarray, second: np.ndarray) -> float:
        """The squared cosine between two `whitened` responses, where both are present; 0 if chance explains it."""
        common, overlap, squares = _traces(first, second)
        return common / max(overlap, common) if common > _SIGMAS * squares**0.5 / self.independent_bins else 0.0

    def _mirrored(self, line: Line) -> np.ndarray:
        """Y(α - f), (components, bins)."""
        if line not in self._mirrored_spectra:
            turned, mirrored = aligned(self._tapered.shape), aligned(self._tapered.shape)
            np.multiply(self._tapered, phasor(-line.frequency, self._bins), out=turned)
            transform_into(turned, mirrored, "FFTW_BACKWARD")
            self._mirrored_spectra = {line: mirrored}  # only the last, for memory's sake
        return self._mirrored_spectra[line]

    def _in_bands(self, rows: np.ndarray) -> np.ndarray:
        """(bands, rows, bins of a band) from (rows, bins)."""
        return rows.reshape(len(rows), self._bands, -1).swapaxes(0, 1)


class FrameCorrelation:
    """The spectral correlation of one frame's stretches, worked out only for the lines that need it."""

    def __init__(self, y: np.ndarray, lines: list[Line]) -> None:
        shortest = min(len(line.stretch) for line in lines)
        self._y, self._bands = y, min(max(shortest // _LEAST_BINS, 1), _MOST_BANDS)
        self._stretches: dict[range, SpectralCorrelation] = {}
        self._responses: dict[Line, np.ndarray] = {}
        self._whitened: dict[tuple[range, Line], np.ndarray] = {}

    def __getitem__(self, line: Line) -> SpectralCorrelation:
        if (stretch := line.stretch) not in self._stretches:
            self._stretches[stretch] = SpectralCorrelation(self._y[:, stretch.start : stretch.stop], self._bands)
        return self._stretches[stretch]

    def agreement(self, line: Line, others: list[Line]) -> float:
        """The squared cosine between the responses of `line` and of `others` together."""
        own, *theirs = (self._whitened_as(line, each) for each in (line, *others))
        return self[line].agreement(own, reduce(np.add, theirs))

    def _whitened_as(self, line: Line, other: Line) -> np.ndarray:
        """The responses of `other`, whitened for the stretch of `line`."""
        if other not in self._responses:
            self._responses[other] = self[other].responses(other)
        if (key := (line.stretch, other)) not in self._whitened:
            self._whitened[key] = self[line].whitened(self._responses[other])
        return self._whitened[key]


@kernel("b1(c8[:, ::1], c8[:, ::1], i8)")
def _is_hollow(direct: np.ndarray, mirrored: np.ndarray, centre: int) -> bool:
    """Whether the line Σ `direct` `mirrored`, both (rows, bins), has little of its sum near the bin `centre`."""
    rows, bins = direct.shape
    terms, total, half = np.zeros(bins, np.complex64), 0j, bins // 2
    for row in range(rows):
        for n in range(bins):
            terms[n] += direct[row, n] * mirrored[row, n]
    for n in range(bins):
        total += terms[n]
    outward, inner, whole, centre = np.empty(half), 0.0, 0.0, centre % bins  # by distance from the centre
    for n in range(half):  # a negative bin counts from the end
        pair = terms[centre + n - bins] + terms[centre - 1 - n]
        outward[n] = share = pair.real * total.real + pair.imag * total.imag
        inner, whole = inner + share * (n < half // 2), whole + share
    ordered = outward[:: -1 if inner < whole / 2 else 1]  # the carrier may be half the sample rate away
    median, within = 0, ordered[0]
    while within < whole / 2 and median < half - 1:
        median += 1
        within += ordered[median]
    within = 0.0
    for n in range(median // 2 + 1):
        within += ordered[n]
    # A flat spectrum has a quarter of the line within half the median distance, and a peaked one has more.
    return not within > whole / 8


@kernel("UniTuple(f8, 3)(c16[:, :, ::1], c16[:, :, ::1])")
def _traces(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Σ tr X Y, Σ tr X tr Y and Σ (tr X)² + (tr Y)², over the bands."""
    common = overlap = squares = 0.0
    for band in range(len(first)):
        one = other = 0.0
        for i in range(first.shape[1]):
            one, other = one + first[band, i, i].real, other + second[band, i, i].real
            for j in range(first.shape[1]):
                common += (first[band, i, j] * second[band, j, i]).real
        overlap, squares = overlap + one * other, squares + one * one + other * other
    return common, overlap, squares


@lru_cache(maxsize=16)
def _taper(samples: int, bins: int) -> np.ndarray:
    """A Tukey window, which keeps a tone out of other bands, scaled so that the bins' powers add up to the signal's.

    It is written out because importing scipy.signal would double the program's start.
    """
    edge = np.minimum(np.arange(samples) + 0.5, samples - np.arange(samples) - 0.5) / (samples / 8)
    window = np.sin(np.pi / 2 * np.minimum(edge, 1)) ** 2
    return (window / np.sqrt(bins * (window @ window))).astype(np.float32)


@lru_cache(maxsize=16)
def _taper_loss(samples: int) -> float:
    """How many samples make one independent one under the taper."""
    squares = _taper(samples, 1).astype(float) ** 2
    return float(samples * squares @ squares)
