"""Refit known sources to new samples, which is several times quicker than searching for them."""

from dataclasses import replace

import numpy as np

from .adequacy import explains_the_bands
from .cycles import Cycles
from .flat import follow_flat
from .moves import has_own_dimension, parallel_pairs
from .order import chance_gain
from .result import Identification
from .scoring import smoothed
from .selection import newcomer, refined
from .sharpening import sharpened
from .sources import Sources, from_flat, from_model
from .spectral_frame import SpectralFrame
from .whittle import Model, Source, beam


def refitted(
    spectral: SpectralFrame, cycles: Cycles, known: Identification, before: Sources, is_steady: bool
) -> Sources | None:
    """The `known` sources, in their order, as `spectral` shows them; None if they no longer explain it."""
    if before.needs_slices or (before.is_crowded and before.flat is not None):
        start = np.column_stack([response.columns[:, 0] for response in known.responses])
        flat = follow_flat(spectral, cycles, start, len(spectral.frame))
        is_each_needed = (flat.fit.wald_statistics > chance_gain(flat.fit) / 2).all()
        if not (flat.is_adequate and is_each_needed):
            return None
        return replace(from_flat(spectral, flat, thorough=False), needs_slices=before.needs_slices)
    if not len(spectral.bands):
        return None if known.num_sources else from_model(spectral, spectral.empty)
    model = refined(_start(spectral, known), most_sweeps=4)
    if len(model) != known.num_sources or newcomer(model) or not explains_the_bands(model):
        return None
    # A newcomer may hide in the bends of the known sources, unless the frames were seen to be alike.
    has_bent = any(now.terms > then.terms + 1 for now, then in zip(model.sources, before.model.sources, strict=True))
    if (has_bent and not is_steady) or (not model.is_flat and parallel_pairs(model) > parallel_pairs(before.model)):
        return None
    if not all(has_own_dimension(model, index) for index in range(len(model))):
        return None
    found = sharpened(from_model(spectral, model), cycles, thorough=False)
    return found if len(found) == len(model) else None


def _start(spectral: SpectralFrame, known: Identification) -> Model:
    """The `known` responses, on in the bands where the others leave them power."""
    model, spectra = spectral.empty, spectral.empty.spectra
    sources = []
    for response in known.responses:
        columns = spectral.from_antennas(response.at(spectra.centres)).T
        columns = np.ascontiguousarray(columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300))
        nearest = np.abs((spectra.centres[:, None] - response.frequencies + 0.5) % 1 - 0.5).min(axis=1)
        powers = np.einsum("kii->k", spectra.covariances).real * (nearest < spectra.gap)
        sources.append(Source(columns, np.zeros_like(columns), powers))
    model = model.with_sources(sources)
    model = model.with_sources([beam(model.without(index), source).source for index, source in enumerate(sources)])
    return model.with_sources(
        [
            smoothed(model, index) if response.varies and source.on.any() else source
            for index, (source, response) in enumerate(zip(model.sources, known.responses, strict=True))
        ]
    )
