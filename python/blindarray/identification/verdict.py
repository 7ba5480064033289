"""Whether an estimate can be trusted, and if not, why."""

from dataclasses import replace

import numpy as np

from ..dsp.checks import MAX_SOURCES
from ..dsp.moments import hermitian
from .adequacy import explains_the_bands
from .doubts import Doubt
from .independence import dependence
from .moves import parallel_pairs
from .sources import Sources

_MAX_TYPICAL_UNCERTAINTY = 0.12
_MAX_UNCERTAINTY = 0.2
_MAX_COSINE = 0.98


def is_precise(uncertainty: np.ndarray) -> bool:
    """Whether columns with this `uncertainty` are good enough to call reliable."""
    typical = (uncertainty**2).sum() <= len(uncertainty) * _MAX_TYPICAL_UNCERTAINTY**2
    return bool(typical and (uncertainty < _MAX_UNCERTAINTY).all())


def has_parallel_columns(mixing: np.ndarray) -> bool:
    """Whether two of the unit columns are too close to be taken for two transmitters."""
    cosines = hermitian(mixing) @ mixing
    cosines.flat[:: len(cosines) + 1] = 0
    return bool(np.abs(cosines).max(initial=0) > _MAX_COSINE)


def column_doubts(mixing: np.ndarray, uncertainty: np.ndarray, count_fault: Doubt, if_imprecise: Doubt) -> Doubt:
    """What is wrong with the count, and whatever else the columns add to that."""
    if Doubt.TOO_MANY in count_fault:
        return count_fault
    doubts = count_fault
    if has_parallel_columns(mixing):
        doubts |= Doubt.PARALLEL
    if Doubt.COUNT_TOO_HIGH not in doubts and not is_precise(uncertainty):
        doubts |= if_imprecise
    return doubts


def checked(found: Sources) -> Sources:
    """`found`, strongest first and without copies, in doubt unless it explains the frame."""
    model, fault = found.model, found.count_fault
    order = np.argsort([-source.powers @ (found.spectral.units * model.spectra.widths) for source in model.sources])
    model = model.with_sources([model.sources[index] for index in order])
    is_adequate = found.is_adequate
    links = dependence(found.spectral, model, only_copies=is_adequate)
    if links.copies or (not is_adequate and (links.shared or not explains_the_bands(model))):
        fault |= Doubt.UNEXPLAINED
    if parallel_pairs(model.with_sources([s for s in model.sources if s.terms > 1 and not s.non_gaussianity])):
        fault |= Doubt.PARALLEL
    # One more source would have to spoil an output. Where bands only partly overlap, it need not spoil them all.
    if model.is_full and not all(source.is_pure for source in model.sources):
        fault |= Doubt.SATURATED
    if len(model) > MAX_SOURCES:
        fault |= Doubt.TOO_MANY
    kept = [index for index in range(len(model)) if index not in links.copies][:MAX_SOURCES]
    model = model.with_sources([model.sources[index] for index in kept])
    return replace(found, model=model, uncertainty=found.uncertainty[order[kept].astype(int)], count_fault=fault)
