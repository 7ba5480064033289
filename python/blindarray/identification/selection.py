"""How many transmitters the spectral covariance shows: the model with the shortest description (whittle.py).

The search sketches the strong, flat structure first. It then lets columns vary, and adds, drops, splits and joins
sources for as long as that shortens the description.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, tee

import numpy as np

from ..dsp.checks import MAX_SOURCES
from ..dsp.matrices import inner_product
from ..dsp.moments import power
from .adequacy import explains_the_bands
from .moves import (
    NEARLY,
    continues,
    has_own_dimension,
    is_replaceable,
    is_side_lobe,
    joined,
    parallel_pairs,
    resumes,
    splits,
    touches,
)
from .scoring import MAX_TERMS, improved, smoothed
from .whittle import PIECE_TERMS, Model, Source, beam, flat_source

_SKETCH_RANGE = 0.05  # of a band's power: the sketch ignores what is weaker
_SETTLED = 3.0  # nats that are not worth another sweep
_MOST_SWEEPS = 30
_MOST_MOVES = 2 * MAX_SOURCES
_SEEDS = 4  # bands from which a new source is tried


def select_sources(empty: Model) -> Model:
    """The sources in the spectra of the model `empty`. Each stretch of occupied spectrum is searched by itself."""
    spectra, sources = empty.spectra, []
    stretches = np.cumsum(np.append(0, spectra.gaps(np.ones(len(spectra), bool))))[: len(spectra)]
    for stretch in np.unique(stretches):
        bands = np.flatnonzero(stretches == stretch)
        found = _searched(replace(empty, spectra=spectra[bands]))
        sources += [_widened(source, bands, len(spectra)) for source in found.sources]
    model = empty.with_sources(sorted(sources, key=lambda source: -source.powers.sum()))
    for index in reversed(range(1, len(model))):
        model = _absorbed(model, index)
    return model


def _searched(empty: Model) -> Model:
    """From a sketch. If that ends in columns that vary, also from flat ones alone, and from nothing.

    Variation may have hidden a flat source, and strong echoes may have broken the sketch into pieces. Columns
    that vary are by far the slower to search, so they are not asked if flat ones leave nothing open.
    """
    sketch = _sketch(empty)
    model, (early, late) = refined(sketch), tee(_flat_growth(sketch))
    if not model.is_flat and _is_conclusive(flat := _up_to(len(sketch) + 2, early)):
        flat = refined(flat)
        if flat.is_flat and _is_conclusive(flat := reconsidered(flat)):
            return flat
    model = reconsidered(model)
    if not model.is_flat:
        flat = _up_to(len(model) + 2, late)
        if flat.description_length < model.description_length + model.channels * len(model.spectra):
            model = min(model, reconsidered(refined(flat)), key=lambda either: either.description_length)
    is_in_pieces = len(model) > model.on_counts.max(initial=0) and max(source.terms for source in model.sources) > 2
    if not (is_in_pieces or parallel_pairs(model)):
        return model
    # Pieces fit a little better than one polynomial does.
    cost = PIECE_TERMS * model.term_cost
    return min(model, reconsidered(empty), key=lambda m: m.description_length + cost * len(m))


def _is_conclusive(model: Model) -> bool:
    """Whether flat sources explain every band, and none may be standing in for the variation of another.

    Such a one is close to the other's column, or patches a small part of its band.
    """
    widths = [np.count_nonzero(source.on) for source in model.sources]
    are_alike = 2 * min(widths, default=0) > max(widths, default=0)
    return model.is_flat and are_alike and not parallel_pairs(model) and explains_the_bands(model)


def _absorbed(model: Model, index: int) -> Model:
    """`model` without source `index`, if that is a distant lobe of a stronger source."""
    own = model.sources[index]
    peak = own.powers.argmax()
    for owner, other in enumerate(model.sources[:index]):
        # Under strong echoes, a faint lobe's column is too far from the main lobe's to follow.
        if other.terms > PIECE_TERMS // 2 and is_side_lobe(model, own, other):
            sources = list(model.without(index).sources)
            sources[owner] = replace(joined(other, own), terms=other.terms)
            return model.with_sources(sources)
        if other.terms > 1 and (resumes(own, other) or resumes(other, own)):
            sources = list(model.without(index).sources)
            sources[owner] = joined(other, own)
            sources[owner] = smoothed(model.with_sources(sources), owner)
            return min(model, model.with_sources(sources), key=lambda either: either.description_length)
    likeness = [power(inner_product(other.columns[peak], own.columns[peak])) for other in model.sources[:index]]
    if max(likeness) < NEARLY:
        return model
    sources, owner = list(model.without(index).sources), int(np.argmax(likeness))
    for _ in range(2):
        sources[owner] = improved(model.with_sources(sources).without(owner), sources[owner], sources[owner].terms)
    return min(model, model.with_sources(sources), key=lambda either: either.description_length)


def _widened(source: Source, bands: np.ndarray, num_bands: int) -> Source:
    nearest = np.clip(np.arange(num_bands) - bands[0], 0, len(bands) - 1)
    powers = np.zeros(num_bands)
    powers[bands] = source.powers
    return replace(source, columns=source.columns[nearest], drifts=source.drifts[nearest], powers=powers)


def _sketch(empty: Model) -> Model:
    spectra = empty.spectra
    loading = _SKETCH_RANGE * np.einsum("kii->k", spectra.covariances).real[:, None, None]
    coarse = replace(spectra, covariances=(spectra.covariances + loading * np.eye(empty.channels)) / (1 + loading))
    sketch = _grown(replace(empty, spectra=coarse), 1)
    sources = [replace(source, powers=source.powers * (1 + loading[:, 0, 0])) for source in sketch.sources]
    return empty.with_sources(sources)


def reconsidered(model: Model, may_split: bool = True) -> Model:
    """`model` after every move that shortens it."""
    model = _grown(model, MAX_TERMS)
    moves = _moves(model, may_split)
    for _ in range(_MOST_MOVES):
        move = next(moves, None)
        if move is None:
            break
        if better := _tried(*move):
            model, moves = better, _moves(better, may_split)
    return model


def refined(
    model: Model,
    most_terms: int = MAX_TERMS,
    target: float = np.inf,
    changed: np.ndarray | None = None,
    most_sweeps: int = _MOST_SWEEPS,
) -> Model:
    """Improve the sources in turn, until they settle or will not get the length under `target`.

    If only some bands have `changed`, the sources far from those are left alone.
    """
    sources = list(model.sources)
    moving = [index for index, source in enumerate(sources) if changed is None or touches(source.on, changed)]
    still = model.with_sources([source for index, source in enumerate(sources) if index not in moving])
    for sweep in range(most_sweeps if moving else 0):
        before = model.description_length
        for index, source in zip(moving, _swept(still, [sources[index] for index in moving], most_terms), strict=True):
            sources[index] = source
        model = model.with_sources(sources)
        saved = before - model.description_length
        if abs(saved) < _SETTLED or (sweep > 0 and (saved < 0 or model.description_length - 10 * saved > target)):
            break
    kept = [source for source in sources if source.held or source.on.any()]
    return model if len(kept) == len(sources) else model.with_sources(kept)


def _swept(others: Model, sources: list[Source], most_terms: int) -> list[Source]:
    """`sources`, each improved in turn. Those of one half share the precision of all the rest."""
    if len(sources) == 1:
        return [improved(others, sources[0], most_terms)]
    earlier, later = sources[: len(sources) // 2], sources[len(sources) // 2 :]
    earlier = _swept(others.plus(later), earlier, most_terms)
    return earlier + _swept(others.plus(earlier), later, most_terms)


def newcomer(model: Model) -> Source | None:
    """The flat source that saves the most beside the others, if it saves more than it costs."""
    spectra = model.spectra
    residual = spectra.covariances @ model.precision  # its leading eigenvector is the missing column
    columns = spectra.covariances[np.arange(len(spectra)), :, np.einsum("kii->ki", residual).real.argmax(axis=1), None]
    for _ in range(3):
        columns = residual @ columns
        columns /= np.sqrt(power(columns).sum(axis=1, keepdims=True)) + 1e-300
    ratio = beam(model, Source(columns[..., 0], columns[..., 0], spectra.samples)).ratio
    beams = []
    for _ in range(_SEEDS):
        band = int(ratio.argmax())
        beams.append(beam(model, flat_source(columns[band, :, 0], len(spectra))))
        ratio = np.where(beams[-1].source.on, 0, ratio)
        ratio[band] = 0
    source = max(beams, key=lambda found: found.saving).source
    if not source.on.any():
        return None
    for _ in range(2):
        source = improved(model, source, 1)
    shorter = model.plus([source]).description_length < model.description_length
    return source if shorter else None


def _grown(model: Model, most_terms: int) -> Model:
    return _up_to(MAX_SOURCES + 1, _growth(model, most_terms))


def _up_to(most_sources: int, models: Iterator[Model]) -> Model:
    """The first of `models` with so many sources, or else the last."""
    for model in models:
        if len(model) >= most_sources:
            break
    return model


def _flat_growth(sketch: Model) -> Iterator[Model]:
    """Nothing is fitted until a model is asked for."""
    yield from _growth(refined(sketch, 1), 1)


def _growth(model: Model, most_terms: int) -> Iterator[Model]:
    """`model`, then with one more source for as long as each shortens the description and has its own dimension."""
    yield model
    for _ in range(_MOST_MOVES):
        source = newcomer(model)
        if source is None:
            break
        larger = refined(model.with_sources([source, *model.sources]), most_terms, changed=source.on)
        if not larger.description_length < model.description_length - _SETTLED:
            break
        if len(larger) > len(model) and not has_own_dimension(larger, 0):
            break
        yield (model := larger)


Move = tuple[Model, np.ndarray, float]  # where it starts, the bands that it changes, and the length to beat


def _tried(start: Model, changed: np.ndarray, target: float) -> Model | None:
    model = refined(start, target=target, changed=changed)
    return model if len(model) and model.description_length < target else None


def _moves(model: Model, may_split: bool) -> Iterator[Move]:
    """Other models worth trying, the likeliest first."""
    sources, length, indices = model.sources, model.description_length, range(len(model))
    for index in indices:
        if len(model) > 1 and not has_own_dimension(model, index):
            yield model.without(index), sources[index].on, np.inf
    for first, second in permutations(indices, 2):
        if (runs_on := continues(model, first, second)) or resumes(sources[first], sources[second]):
            rest = [source for index, source in enumerate(sources) if index not in (first, second)]
            start = model.with_sources([joined(sources[first], sources[second]), *rest])
            margin = PIECE_TERMS * model.term_cost * (start.sources[0].terms > 2 if runs_on else 0.5)
            yield model.with_sources([smoothed(start, 0), *rest]), start.sources[0].on, length + margin
    for index in indices:
        if is_replaceable(model, index):
            yield model.without(index), sources[index].on, length
    for index in indices:
        for parts in splits(model, index) if may_split else ():
            start = refined(
                model.with_sources([*parts, *model.without(index).sources]), target=length, changed=sources[index].on
            )
            if len(start) > len(model):
                margin = (
                    PIECE_TERMS
                    * model.term_cost
                    * (start.sources[0].terms + start.sources[1].terms > 2 and continues(start, 0, 1))
                )
                yield start, np.zeros_like(sources[index].on), length - margin - _SETTLED
