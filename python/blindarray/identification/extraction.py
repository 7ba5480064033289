"""Tell apart sources with echoes whose spectra are too alike, by the kurtosis of a space-time filter's output.

The output y(n) = Σ_l w_lᴴ x(n - l) has an extreme kurtosis only where it is one source, through some filter (Tugnait
1997, "Identification and deconvolution of multichannel linear non-Gaussian processes using higher order statistics and
inverse filter criteria"). On whitened lags z, the extremes are the fixed points of

    w ← E[z y* |y|²] - 2 w

(Shalvi and Weinstein 1993, "Super-exponential methods for blind deconvolution"). Regressing the antennas on the outputs
then gives the columns in each band.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import next_fast_len

from ..dsp.fft import fft, ifft
from ..dsp.moments import hermitian, power
from .outputs import band_outputs, wiener_filters
from .scoring import smoothed
from .selection import reconsidered, refined
from .spectra import bins_of, spectra_of
from .spectral_frame import SpectralFrame
from .whittle import PIECE_TERMS, Model, Source

_MOST_SAMPLES = 8192
_SAMPLES_PER_WEIGHT = 40
_LAGS = (5, 21)  # the fewest and the most
_TRIAL_STEPS, _MOST_STEPS = 4, 40
_SIGNIFICANT = 3.5  # times the kurtosis that a search finds in Gaussian samples
_LEAST_QUALITY = 0.08  # a source that is nearer to Gaussian comes out too mixed to use
_FAITHFUL = 0.93  # the coherence with an output that a source must keep, to count as extracted
_PURE = 1.5  # the same measure, κ² over its variance: PSK has it only with others 12 dB down or more
_HEARD = 0.02  # of an output's strongest band: the regression is believed above this


@dataclass(frozen=True)
class _Lags:
    """A cut-out of the frame, stacked with its lags and whitened."""

    spectrum: np.ndarray  # (channels, bins)
    whitener: np.ndarray  # (dimensions, lags, channels)
    z: np.ndarray  # (dimensions, samples)
    used: slice  # of the cut-out's samples

    def output_spectrum(self, weights: np.ndarray) -> np.ndarray:
        taps = np.tensordot(weights.conj(), self.whitener, 1).T
        return (fft(taps, self.spectrum.shape[1]) * self.spectrum).sum(axis=0)

    def correlations(self, spectrum: np.ndarray, lags: range) -> tuple[np.ndarray, np.ndarray]:
        """E[z y*(n - lag)] and the lags' own covariance, for the signal y with that `spectrum`."""
        shifted = _lagged(ifft(spectrum.astype(np.complex64)), self.used, lags)
        adjoint = hermitian(shifted)
        return self.z @ adjoint / len(adjoint), shifted @ adjoint / len(adjoint)


def _lagged(signals: np.ndarray, used: slice, lags: range) -> np.ndarray:
    """The `used` samples of periodic `signals`, (..., samples), at each of the `lags`: (lags, ..., used)."""
    reach = signals.take(np.arange(used.start - lags[-1], used.stop - lags[0]), axis=-1, mode="wrap")
    return np.moveaxis(sliding_window_view(reach, used.stop - used.start, axis=-1), -2, 0)[::-1].copy()


def extracted(spectral: SpectralFrame, model: Model, group: list[int]) -> Model:
    """`model` with the sources of `group` told apart, as far as they are not Gaussian."""
    members = [model.sources[index] for index in group]
    bins = _cut_out(spectral, members)
    wanted = min(max(source.terms for source in members) + _LAGS[0], _LAGS[1])
    affordable = min(len(bins), _MOST_SAMPLES) // (_SAMPLES_PER_WEIGHT * len(group))
    if affordable < 1:
        return model
    spectrum = spectral.to_white @ spectral.spectrum
    lags = _stacked(spectrum[:, bins], min(wanted, affordable), float(np.median(spectral.units)))
    outputs, qualities = _deflated(lags, _estimates(spectral, model)[group][:, bins])
    found = np.zeros((len(outputs), spectrum.shape[1]), np.complex64)
    found[:, bins] = np.reshape(outputs, (-1, len(bins)))
    tables = _regressed(spectral, spectrum, found) if outputs else []
    # A filter can also pick out a pilot tone, which says nothing of the rest of its source's band.
    narrowest = min(member.powers.sum() ** 2 / power(member.powers).sum() for member in members)
    if not tables or any(np.count_nonzero(table.on) < narrowest / 2 for table in tables):
        return model

    # The old sources that the outputs explain best make way for them.
    replaced = np.argsort(-_coherence(spectral, model, found).sum(axis=1))[: len(found)]
    kept = [source for index, source in enumerate(model.sources) if index not in replaced]
    # The errors of the tables are not independent from band to band, so their terms must show more.
    cautious = Model(model.spectra, (*tables, *kept), 3 * model.coefficient_cost)
    held = [replace(smoothed(cautious, index), held=True) for index in range(len(tables))]
    rough = refined(model.with_sources([*held, *kept]), most_sweeps=2 if kept else 1)
    freed = rough.with_sources([replace(source, held=False) for source in rough.sources])
    better = reconsidered(refined(freed), may_split=False)
    # The polynomials' own imperfection excuses a longer description, but not the loss of a source.
    tolerance = 3 * model.channels * len(model.spectra) if len(better) == len(model) else PIECE_TERMS * model.term_cost
    if len(better) < len(model) and any(model.spectra.gaps(source.core).any() for source in better.sources):
        return model
    if not (0 < len(better) <= len(model) and better.description_length < model.description_length + tolerance):
        return model
    faithful = ((_coherence(spectral, better, found) > _FAITHFUL) * qualities).max(axis=1)
    used = lags.z.shape[1] / len(bins)
    return better.with_sources(
        [
            replace(source, non_gaussianity=used * min(quality, 1), is_pure=quality > _PURE)
            for source, quality in zip(better.sources, faithful, strict=True)
        ]
    )


def _estimates(spectral: SpectralFrame, model: Model) -> np.ndarray:
    """The spectra of the model's own estimates, (sources, bins)."""
    estimates = np.zeros((len(model), spectral.spectrum.shape[1]), np.complex64)
    estimates[:, bins_of(spectral.bands)[0] % estimates.shape[1]] = band_outputs(spectral, wiener_filters(model))
    return estimates


def _coherence(spectral: SpectralFrame, model: Model, outputs: np.ndarray) -> np.ndarray:
    """The share of each output's energy that each source's estimate explains, band by band: (sources, outputs)."""
    joint = spectra_of(np.concatenate([_estimates(spectral, model), outputs]), spectral.bands)
    levels, own, other = (
        np.einsum("kii->ki", joint.covariances).real + 1e-30,
        slice(len(model)),
        slice(len(model), None),
    )
    explained = power(joint.covariances[:, own, other]) / levels[:, own, None]
    return np.tensordot(joint.widths, explained, 1) / (joint.widths @ levels[:, other])


def _cut_out(spectral: SpectralFrame, members: list[Source]) -> np.ndarray:
    """The bins of nearly all the members' power, with a margin in which the filters can roll off."""
    widths, length = spectral.empty.spectra.widths, spectral.spectrum.shape[1]
    shares = np.cumsum(np.mean([s.powers * widths / (s.powers @ widths) for s in members], axis=0))
    first, last = spectral.bands[np.searchsorted(shares, [0.002, 0.998]).clip(max=len(shares) - 1), [0, 1]]
    count = min(next_fast_len(int(1.15 * (last - first))), length)
    return (np.arange(count) + (first + last - count) // 2) % length


def _stacked(spectrum: np.ndarray, num_lags: int, noise: float) -> _Lags:
    """Whiten the lags, leaving out the directions that hold only `noise`."""
    channels, length = spectrum.shape
    lags = np.arange(num_lags)
    correlation = ifft(spectrum[:, None] * spectrum.conj())[..., lags - lags[:, None]]
    values, vectors = np.linalg.eigh(correlation.transpose(2, 0, 3, 1).reshape(num_lags * channels, -1))
    kept = values > min(2 * noise, values[-1] / 2)
    whitener = hermitian(vectors[:, kept] / np.sqrt(values[kept]))
    count = min(length * 4 // 5, _MOST_SAMPLES)  # the taper would add to the kurtosis
    used = slice((length - count) // 2, (length + count) // 2)
    samples = ifft(spectrum * np.sqrt(length)).astype(np.complex64)
    stack = _lagged(samples, used, range(num_lags)).reshape(num_lags * channels, -1)
    z = whitener.astype(np.complex64) @ stack
    levels, turn = np.linalg.eigh((z @ hermitian(z)).astype(complex) / z.shape[1])
    exact = hermitian(turn / np.sqrt(levels.clip(1e-3)))
    return _Lags(spectrum, (exact @ whitener).reshape(-1, num_lags, channels), exact.astype(np.complex64) @ z, used)


def _deflated(lags: _Lags, starts: np.ndarray) -> tuple[list[np.ndarray], list[float]]:
    """The spectra of the sources found from `starts`, each sought outside all lags of the earlier ones."""
    dimensions, samples = lags.z.shape
    num_lags = lags.whitener.shape[1]
    free, outputs, qualities = np.eye(dimensions, dtype=np.complex64), list[np.ndarray](), list[float]()
    seeds = [lags.correlations(start, range(num_lags // 2, num_lags // 2 + 1))[0][:, 0] for start in starts]
    while len(outputs) < len(starts) and free.shape[1]:
        trials = [_extreme_kurtosis(lags.z, free @ (hermitian(free) @ seed), free, _TRIAL_STEPS) for seed in seeds]
        weights, kurtosis = _extreme_kurtosis(lags.z, max(trials, key=lambda trial: abs(trial[1]))[0], free)
        if outputs:
            weights, kurtosis = _extreme_kurtosis(lags.z, weights, np.eye(dimensions, dtype=np.complex64))
        output = lags.output_spectrum(weights)
        if abs(kurtosis) < _SIGNIFICANT * np.sqrt(dimensions / samples) or power(weights.conj() @ free).sum() < 0.5:
            break
        size = power(weights.conj() @ lags.z).astype(float)
        quality = kurtosis**2 / max(np.mean(size**3) - np.mean(size**2) ** 2, 1e-3)
        if quality < _LEAST_QUALITY:
            break
        outputs.append(output)
        qualities.append(quality if kurtosis < 0 else min(quality, 1))
        cross, own = lags.correlations(output, range(-num_lags, num_lags + 1))
        cross = hermitian(free) @ cross
        shares, turn = np.linalg.eigh(cross @ np.linalg.pinv(own, 1e-4, hermitian=True) @ hermitian(cross))
        free = free @ turn[:, shares < 0.3]
    return outputs, qualities


def _extreme_kurtosis(
    z: np.ndarray, weights: np.ndarray, free: np.ndarray, most_steps: int = _MOST_STEPS
) -> tuple[np.ndarray, float]:
    """Unit weights within the span of `free`, and their kurtosis. A step that does not help is halved."""

    def judged(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        weights = (weights / (np.linalg.norm(weights) + 1e-30)).astype(np.complex64)
        y = weights.conj() @ z
        size = power(y)
        return weights, y.conj() * size, float(size @ size) / len(y) - 2

    weights, cubed, kurtosis = judged(weights)
    for _ in range(most_steps):
        turn = free @ (hermitian(free) @ (z @ cubed / len(cubed) - (2 + kurtosis) * weights))
        step = turn / np.copysign(max(abs(kurtosis), 0.1), kurtosis)
        trials = (judged(weights + step / 2**halvings) for halvings in range(4))
        trial = next((trial for trial in trials if trial[2] * kurtosis > kurtosis**2), None)
        if trial is None:
            break
        gain, (weights, cubed, kurtosis) = abs(trial[2] / kurtosis) - 1, trial
        if gain < 3e-4:
            break
    return weights, kurtosis


def _regressed(spectral: SpectralFrame, spectrum: np.ndarray, found: np.ndarray) -> list[Source]:
    """A table of columns for each of the outputs `found`, by regressing the channels' `spectrum` on them."""
    joint = spectra_of(np.concatenate([spectrum, found]).astype(np.complex64), spectral.bands).covariances
    channels, units, outputs = len(spectrum), spectral.units, slice(len(spectrum), None)
    own = joint[:, outputs, outputs]
    levels = np.einsum("kpp->kp", own).real
    floor = _HEARD * levels.max(axis=0)
    gains = joint[:, :channels, outputs] @ np.linalg.inv(own + np.diag(1e-2 * floor + 1e-30))
    norms = np.sqrt(power(gains).sum(axis=1)) + 1e-100
    columns, powers = gains / norms[:, None], norms**2 * levels * (levels > floor) / units[:, None]
    # The output's own filter turns the phase from band to band. Follow it where the other sources are not.
    seen = np.linalg.solve(joint[:, :channels, :channels] + units[:, None, None] * np.eye(channels), columns)
    steps = np.angle((seen[:-1].conj() * columns[1:]).sum(axis=1))
    columns[1:] *= np.exp(-1j * np.cumsum(steps, axis=0))[:, None]
    tables = zip(columns.transpose(2, 0, 1).copy(), powers.T.copy(), strict=True)
    return [Source(table, np.zeros_like(table), strengths) for table, strengths in tables]
