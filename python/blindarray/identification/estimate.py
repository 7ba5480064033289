"""One frame's estimate, by each method."""

from dataclasses import dataclass, replace

import numpy as np

from ..detection.analysis import FrameAnalysis, analyse_frame
from ..detection.delays import aligned
from ..dsp.dc import carrier_amplitudes
from ..dsp.moments import power
from .count import find_sources
from .cycles import Cycles, cycles_of
from .description import described
from .doubts import Doubt
from .ggf import ggf_columns
from .outputs import circularities
from .powers import source_powers
from .refit import refitted
from .result import Identification, no_sources, standard_columns
from .settings import IdentifySettings
from .sources import Sources
from .spectral_frame import spectral_frame
from .uncertainty import column_uncertainty, leakage
from .verdict import column_doubts
from .whitening import useful_components, whiten, whiten_as_one_band, without_impulses

_NOTABLE_CARRIER = 0.1  # of the rest of a source's power
_IMPROPER = 0.3  # a circularity; MSK has 0.5 on each of its lines
_LASTING = Doubt.RECEIVER_FAULT | Doubt.SATURATED  # until the next search
_LONG_ENOUGH = 2048  # samples in which a kurtosis would show


@dataclass(frozen=True)
class FrameEstimate:
    """A `result`, with the `sources` behind it if later frames can build on them."""

    result: Identification
    sources: Sources | None = None


def estimate_frame(
    analysis: FrameAnalysis, num_sources: int | None, settings: IdentifySettings, *, check_receiver: bool = True
) -> FrameEstimate:
    """The sources of a frame, strongest first. `analysis` must be of the receiver model."""
    channels = len(analysis.samples)
    if not analysis.usable or (num_sources or 0) < 0:
        return FrameEstimate(no_sources(channels, settings.method, Doubt.UNUSABLE))
    if num_sources == 0:
        return FrameEstimate(no_sources(channels, settings.method))
    if settings.method != "auto" and num_sources is not None:
        return FrameEstimate(_by_ggf(without_impulses(analysis), num_sources, settings))

    delays: np.ndarray = np.zeros(channels)
    doubts = Doubt.NONE
    if check_receiver:
        doubts = Doubt.RECEIVER_FAULT if analysis.health.misleads_once_aligned else doubts
        measured = np.array(analysis.health.delays)
        if measured.any() and (shifted := analyse_frame(aligned(analysis.samples, measured))).usable:
            analysis, delays = shifted, measured
    analysis = without_impulses(analysis)
    cycles = cycles_of(analysis)
    spectral = spectral_frame(whiten(analysis, useful_components(analysis, num_sources)))
    sources = find_sources(spectral, cycles, num_sources, settings.seed)
    result = identification_of(sources, cycles, delays)
    result = replace(_with_carriers_at_dc(result, analysis), doubts=result.doubts | doubts, method=settings.method)
    if settings.method == "auto" or not len(sources):
        return FrameEstimate(result, sources)
    by_ggf = _by_ggf(analysis, len(sources), settings)
    if result.varies.any():  # the paper's model cannot hold that
        doubts |= Doubt.UNEXPLAINED
    return FrameEstimate(replace(by_ggf, doubts=by_ggf.doubts | doubts | sources.count_fault))


def refit_frames(frames: list[np.ndarray], newest: FrameAnalysis, known: FrameEstimate) -> FrameEstimate | None:
    """The `known` sources in `frames` that follow one another up to the `newest`; None if they no longer fit."""
    sources, delays = known.sources, known.result.delays
    if sources is None or sources.count_fault & ~Doubt.SATURATED or (sources.needs_slices and not len(sources)):
        return None
    whole = (
        newest
        if len(frames) == 1 and not delays.any()
        else analyse_frame(aligned(np.concatenate(frames, axis=1), delays))
    )
    if not whole.usable:
        return None
    cycles = cycles_of(analyse_frame(aligned(newest.samples, delays)) if delays.any() else newest)
    if sources.is_crowded and len(cycles) > len(sources):
        return None
    spectral = spectral_frame(whiten(without_impulses(whole), len(sources.spectral.frame)), sources.spectral.allowances)
    found = refitted(spectral, cycles, known.result, sources, is_steady=len(frames) > 1)
    if found is None:
        return None
    result = _with_carriers_at_dc(identification_of(found, cycles, delays), whole)
    return FrameEstimate(replace(result, doubts=result.doubts | (known.result.doubts & _LASTING)), found)


def identification_of(sources: Sources, cycles: Cycles, delays: np.ndarray) -> Identification:
    """`sources`, in their order, for channels with these `delays`."""
    spectral, model = sources.spectral, sources.model
    if not len(sources):
        hidden = Doubt.CORRELATED_NOISE if spectral.noise.is_strongly_correlated else Doubt.NONE
        return no_sources(len(delays), "auto", sources.count_fault | hidden)
    each = [described(spectral, source, delays) for source in model.sources]
    mixing, extents = np.column_stack([d.column for d in each]), np.array([d.extent for d in each])
    is_gaussian = len(sources) - sources.num_non_gaussian > 1 and model.spectra.samples.sum() >= _LONG_ENOUGH
    if_imprecise = Doubt.GAUSSIAN if is_gaussian else Doubt.TOO_FEW_SAMPLES
    return Identification(
        mixing,
        model.residual if sources.flat is None else sources.flat.fit.residual,
        column_doubts(standard_columns(sources.columns), sources.uncertainty, sources.count_fault, if_imprecise),
        sources.uncertainty,
        np.array([d.power for d in each]),
        cycles.carriers_of(spectral.frame, sources.columns, extents, _on_shared_lines(sources, cycles)),
        np.arange(len(each)),
        "auto",
        np.array([d.frequency for d in each]),
        extents[:, 1] - extents[:, 0],
        tuple(d.response for d in each),
        delays,
    )


def _on_shared_lines(sources: Sources, cycles: Cycles) -> np.ndarray | None:
    """With echoes, the columns of a shared cycle frequency are those of paths, so ask each source's own estimate."""
    if not cycles.shared or all(source.terms == 1 for source in sources.model.sources):
        return None
    own = np.max([circularities(sources.spectral, sources.model, line) for line in cycles.shared], axis=0)
    return own > _IMPROPER * min(2 * own.max(), 1)  # where the estimates are poor, all are low


def _with_carriers_at_dc(result: Identification, analysis: FrameAnalysis) -> Identification:
    """`result`, with the power of each carrier that lies at 0 Hz and was therefore removed with the receiver's DC."""
    centred = np.flatnonzero(np.abs(result.frequencies) < result.bandwidths / 4)
    if not len(centred) or power(analysis.mean).mean() < _NOTABLE_CARRIER * result.powers[centred].min():
        return result
    columns = np.column_stack([result.responses[source].at(np.zeros(1)) for source in centred])
    powers = result.powers.copy()
    powers[centred] += power(carrier_amplitudes(analysis.samples, columns)) / len(columns)
    return replace(result, powers=powers)


def _by_ggf(analysis: FrameAnalysis, num_sources: int, settings: IdentifySettings) -> Identification:
    """The paper's methods: the CP decomposition of the Hessian tensor, or of its Tucker core."""
    frame = whiten_as_one_band(analysis, num_sources)
    fit = ggf_columns(
        frame.y,
        num_sources,
        num_points=settings.num_points,
        core_rank=(settings.core_rank or max(8, num_sources + 2)) if settings.method == "ggf-tals" else None,
        tolerance=settings.tolerance,
        rng=np.random.default_rng(settings.seed),
    )
    physical = frame.to_antennas @ fit.columns
    strengths = source_powers(fit.columns, np.diag(1 / frame.values))[0] * power(physical).sum(axis=0)
    uncertainty = column_uncertainty(fit.covariances, fit.columns, frame.to_antennas)
    uncertainty = np.minimum(np.hypot(uncertainty, leakage(frame, strengths)), 1)
    order = np.argsort(-strengths, kind="stable")
    mixing = standard_columns(physical[:, order])
    fault = Doubt.TOO_MANY if num_sources > max(2 * len(frame) - 2, 1) else Doubt.NONE
    return Identification(
        mixing,
        fit.residual,
        column_doubts(mixing, uncertainty, fault, Doubt.TOO_FEW_SAMPLES),
        uncertainty[order],
        strengths[order] / len(mixing),
        np.full(num_sources, np.nan),
        np.arange(num_sources),
        settings.method,
    )
