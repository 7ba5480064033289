"""How the sources of a spectral model relate to each other, and how one is cut in two or two are joined."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..dsp.checks import MAX_SOURCES
from ..dsp.matrices import inner_product
from ..dsp.moments import power
from .scoring import smoothed
from .whittle import SKIRT, UNCHANGED, Model, Source, beam

_LOBE = 3e-3  # of a source's power, the most that a distant side lobe holds
NEARLY = 0.9  # a squared cosine, above which other columns may stand in for one

_CONTINUOUS = 0.75  # a squared cosine, above which one column runs on into another


def parallel_pairs(model: Model, squared_cosine: float = _CONTINUOUS) -> int:
    """How many pairs of sources have nearly one column where both are on, or where they meet."""
    count, adjoin = 0, ~model.spectra.gaps(np.ones(len(model.spectra), bool))
    for first, second in combinations(model.sources, 2):
        spread = second.powers.copy()
        spread[1:] += second.powers[:-1] * adjoin
        spread[:-1] += second.powers[1:] * adjoin
        shared = np.minimum(first.powers, spread) ** 2
        count += shared @ power((first.columns.conj() * second.columns).sum(axis=1)) > squared_cosine * shared.sum()
    return int(count)


def is_side_lobe(model: Model, faint: Source, strong: Source) -> bool:
    """Whether `faint` is a broad, weak hump just outside `strong`, as the side lobes of keyed signals are."""
    spectra = model.spectra
    lobe, main = spectra.centres[faint.on], spectra.centres[strong.on]
    distance = max(lobe[0] - main[-1], main[0] - lobe[-1])
    is_broad = np.ptp(lobe) > np.ptp(main) / 20 or faint.powers.max() < 1
    is_faint = faint.powers.max() < _LOBE * np.median(strong.powers[strong.on])
    return bool(is_faint and -spectra.gap < distance < np.ptp(main) / 4 and is_broad)


def has_own_dimension(model: Model, index: int) -> bool:
    """Whether source `index` pays for itself outside the span of the others.

    Within that span, bursts and tones are correlated by chance far more than the likelihood allows for.
    """
    others = [replace(s, powers=s.on * 1e3 * (s.powers + 1), terms=1) for s in model.without(index).sources]
    drifts = [replace(s, columns=s.drifts, terms=1) for s in model.sources if s.terms > 1]
    saving = beam(model.with_sources(others + drifts), model.sources[index]).saving
    return saving > model.term_cost + model.coefficient_cost


def splits(model: Model, index: int) -> Iterator[list[Source]]:
    """A varying source as two, cut at its gaps and dips, and where its column leaves the others' span the fastest."""
    source = model.sources[index]
    bands = np.flatnonzero(source.on)
    if source.terms == 1 or len(bands) < 2 or len(model) > MAX_SOURCES:
        return
    spectra, core = model.spectra, np.flatnonzero(source.core)
    dips = [
        low + source.powers[low:high].argmin()
        for low, high in np.column_stack([core[:-1], core[1:]])[spectra.gaps(source.core)]
    ]
    gaps = np.diff(spectra.centres[bands]) / spectra.widths[bands[1:]]
    others = model.without(index).precision[bands]
    seen = (
        np.linalg.cholesky(others + 1e-9 * np.eye(model.channels)).conj().swapaxes(1, 2)
        @ source.columns[bands, :, None]
    )
    units = seen[..., 0] / np.linalg.norm(seen, axis=1)
    projectors = np.cumsum(units[:, :, None] * units[:, None, :].conj(), axis=0)
    # The cut that leaves the two sides the most uniform, as in two-means clustering.
    sizes = np.arange(1, len(bands))
    uniformity = power(projectors[:-1]).sum(axis=(1, 2)) / sizes
    uniformity += power(projectors[-1] - projectors[:-1]).sum(axis=(1, 2)) / sizes[::-1]
    cuts = bands[[*np.argsort(-gaps)[: min(np.count_nonzero(gaps > 2), 2)], uniformity.argmax()]]
    for cut in dict.fromkeys([*dips, *cuts]):
        lower = np.arange(len(source.on)) <= cut
        parts = [replace(source, powers=source.powers * side) for side in (lower, ~lower)]
        rest = model.without(index).sources
        yield [smoothed(model.with_sources([part, other, *rest]), 0) for part, other in (parts, parts[::-1])]


def continues(model: Model, first: int, second: int) -> bool:
    """Whether source `second` takes over where a run of `first` ends, with no jump outside the others' span."""
    lower, upper = model.sources[first], model.sources[second]
    if 2 * np.count_nonzero(lower.on & upper.on) > min(lower.on.sum(), upper.on.sum()) + 1:
        return False
    bands = np.flatnonzero(lower.on | upper.on)
    is_upper = (upper.powers > lower.powers)[bands]
    steps = np.flatnonzero(is_upper[1:] & ~is_upper[:-1])
    rest = [source for index, source in enumerate(model.sources) if index not in (first, second)]
    precision = model.with_sources(rest).precision
    for before, after in zip(bands[steps], bands[steps + 1], strict=True):
        pair = np.array([lower.columns[before], upper.columns[after]])
        near = model.spectra.centres[after] - model.spectra.centres[before] < model.spectra.gap
        gram = pair.conj() @ precision[before] @ pair.T
        is_dip = max(lower.powers[before], upper.powers[after]) < SKIRT * min(lower.powers.max(), upper.powers.max())
        if near and not is_dip and power(gram[0, 1]) > _CONTINUOUS * (gram[0, 0] * gram[1, 1]).real:
            return True
    return False


def resumes(lower: Source, upper: Source) -> bool:
    """Whether `upper` begins, past a gap, with the column that `lower` ended with, as a sweep does in a short frame."""
    last, first = np.flatnonzero(lower.core)[-1], np.flatnonzero(upper.core)[0]
    return bool(last < first and power(inner_product(lower.columns[last], upper.columns[first])) > UNCHANGED)


def joined(first: Source, second: Source) -> Source:
    """The stronger of the two in each band, with a phase that runs on smoothly."""
    on, stronger = first.on | second.on, (first.powers >= second.powers)[:, None]
    columns, drifts = np.where(stronger, first.columns, second.columns), np.where(stronger, first.drifts, second.drifts)
    steps = np.angle((columns[on][:-1].conj() * columns[on][1:]).sum(axis=1)) * (np.diff(stronger[on, 0]) != 0)
    columns[on] *= np.exp(-1j * np.append(0, np.cumsum(steps)))[:, None]
    return Source(columns, drifts, first.powers + second.powers, first.terms + second.terms)


def is_replaceable(model: Model, index: int) -> bool:
    """Whether the sources around source `index` nearly span its column, or could bend to."""
    own, others = model.sources[index], model.without(index).sources
    near = [source for source in others if touches(source.on, own.on)]
    if any(source.terms > 1 for source in near):
        return True
    column = own.columns[own.powers.argmax()]
    if not near:
        return False
    span = np.linalg.qr(np.array([source.columns[0] for source in near]).T)[0]
    return bool(power(column.conj() @ span).sum() > NEARLY)


def touches(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sets of bands overlap or adjoin."""
    return bool((first & second).any() or (first[1:] & second[:-1]).any() or (first[:-1] & second[1:]).any())
