"""The likelihood of the spectral covariance.

In coordinates where the noise is white, band k of n_k bins has the model covariance

    C_k = I + Σ_p σ_pk (a_pk a_pkᴴ + d_pk d_pkᴴ)

with the source's power σ_pk, its unit column a_pk, and d_pk the change of that column within the band. The negative
log-likelihood is Σ_k n_k (log det C_k + tr C_k⁻¹ R_k) (Whittle 1953, "The analysis of multiple stationary time
series"). With T the inverse of C_k without source p, that source's best power lowers it by

    n_k (ρ - 1 - log ρ),    ρ = aᴴ T R T a / aᴴ T a,    σ = (ρ - 1) / aᴴ T a

so evidence grows with SNR.

Every choice is made by one description length (Rissanen 1978, "Modeling by shortest data description"): the negative
log-likelihood, plus log N for each complex coefficient, plus the cost of naming the bands that a source is on in.
Two sources with one spectrum can be turned into each other at no cost in likelihood, so the length also grows as two
columns close in. That keeps a strong source from being read as two halves that hide a weak one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ..dsp.compiled import inlined, kernel
from ..dsp.matrices import hermitian_matrices, inner_product
from .planes import add_rank_one, applied, beams, inner_products
from .spectra import Spectra

PIECE_TERMS = 6  # what a polynomial may save by chance when it is cut in two
UNCHANGED = 0.95  # the squared cosine between a column's values on the two sides of a gap
SKIRT = 0.01  # of a source's strongest band
_BAND_COST = 1.5  # nats for a power; chance gains a third of that
_EDGE_COST = 5.5  # nats for each run of bands: the logarithm of the places where it may lie


@dataclass(frozen=True)
class Source:
    """One source's part of the model."""

    columns: np.ndarray  # a, (bands, channels)
    drifts: np.ndarray  # d, (bands, channels)
    powers: np.ndarray  # σ, (bands,); 0 where it is off
    terms: int = 1  # of its polynomial
    held: bool = False  # its columns come from other evidence, and only its powers are fitted
    non_gaussianity: float = 0.0  # the information in its kurtosis, from 0 to 1, if it was extracted by that
    is_pure: bool = False  # its extracted envelope is too steady to hold another signal

    @cached_property
    def on(self) -> np.ndarray:
        return self.powers > 0

    @cached_property
    def core(self) -> np.ndarray:
        """The bands in which it is more than a skirt."""
        return self.powers > SKIRT * self.powers.max(initial=0)


@dataclass(frozen=True)
class Model:
    """`sources` in `spectra`, whose noise is white and of unit power."""

    spectra: Spectra
    sources: tuple[Source, ...]
    coefficient_cost: float  # nats

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def channels(self) -> int:
        return self.spectra.covariances.shape[1]

    @property
    def is_flat(self) -> bool:
        return all(source.terms == 1 for source in self.sources)

    @property
    def is_full(self) -> bool:
        """Whether sources that vary fill every dimension, over most of their bands. One more would then not show."""
        full = self.on_counts >= self.channels
        return not self.is_flat and sum(s.powers @ full > s.powers.sum() / 2 for s in self.sources) >= self.channels

    @property
    def on_counts(self) -> np.ndarray:
        """How many sources are on in each band."""
        return sum((source.on for source in self.sources), np.zeros(len(self.spectra), int))

    @cached_property
    def precision(self) -> np.ndarray:
        """C⁻¹, (bands, channels, channels)."""
        return hermitian_matrices(self.precision_planes.reshape(self.channels**2, -1).T.copy())

    @property
    def precision_planes(self) -> np.ndarray:
        """C⁻¹, as planes.py has matrices."""
        return self._inverse[0]

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """C⁻¹ and det C."""
        identity = np.zeros(self.spectra.planes.shape)
        identity.reshape(self.channels**2, -1)[:: self.channels + 1] = 1
        return _added(identity, np.ones(len(self.spectra)), self.sources)

    @cached_property
    def band_costs(self) -> np.ndarray:
        """The negative log-likelihood of each band."""
        precision, determinants = self._inverse
        return self.spectra.samples * (np.log(determinants) + inner_products(precision, self.spectra.planes))

    @cached_property
    def description_length(self) -> float:
        closeness = sum(_closeness(a.columns, b.columns, a.powers, b.powers) for a, b in combinations(self.sources, 2))
        return float(self.band_costs.sum()) + sum(map(self.cost_of, self.sources)) + closeness

    @property
    def residual(self) -> float:
        """‖C⁻¹ R - I‖ over all bands, relative to that norm without the sources."""

        def misfit(whitened: np.ndarray) -> float:
            whitened = whitened - np.eye(self.channels)
            return float(np.einsum("k,kij,kji->", self.spectra.samples, whitened, whitened).real)

        covariances = self.spectra.covariances
        return min(np.sqrt(max(misfit(self.precision @ covariances), 0) / (misfit(covariances) + 1e-300)), 1.0)

    def cost_of(self, source: Source) -> float:
        """The nats that it takes to describe `source`."""
        spectra, jumps = self.spectra, 0
        bands, runs = _bands_and_runs(source.powers)
        if source.terms > 1:
            jumps = max(_jumps(source.columns, on, spectra.centres, spectra.gap) for on in (source.on, source.core))
        columns = self.term_cost * (source.terms + PIECE_TERMS * jumps) + self.coefficient_cost
        return columns + _BAND_COST * bands + _EDGE_COST * runs

    @property
    def term_cost(self) -> float:
        return self.coefficient_cost * (self.channels - 1)

    def with_sources(self, sources: Sequence[Source]) -> "Model":
        return Model(self.spectra, tuple(sources), self.coefficient_cost)

    def plus(self, sources: Sequence[Source]) -> "Model":
        """With more `sources`. Only they are added to its precision."""
        larger, (precision, determinants) = self.with_sources((*self.sources, *sources)), self._inverse
        vars(larger)["_inverse"] = _added(precision.copy(), determinants.copy(), sources)
        return larger

    def without(self, index: int) -> "Model":
        return self.with_sources(self.sources[:index] + self.sources[index + 1 :])


def flat_source(column: np.ndarray, num_bands: int) -> Source:
    """A source with one `column`, not yet on."""
    columns = np.full((num_bands, len(column)), column / np.sqrt(inner_product(column, column).real + 1e-300), complex)
    return Source(columns, np.zeros(columns.shape, complex), np.zeros(num_bands))


def _added(precision: np.ndarray, determinants: np.ndarray, sources: Sequence[Source]) -> tuple[np.ndarray, np.ndarray]:
    """Add `sources` to C⁻¹ and det C, in place."""
    for source in sources:
        add_rank_one(precision, determinants, source.columns, source.powers)
        if source.terms > 1:
            add_rank_one(precision, determinants, source.drifts, source.powers)
    return precision, determinants


@dataclass(frozen=True)
class Beam:
    """What each band shows along a source's columns, against all else. Vectors are as planes.py has them."""

    others: Model  # whose precision is T
    source: Source  # with its best powers
    ratio: np.ndarray  # ρ, (bands,)
    gain: np.ndarray  # aᴴ T a, (bands,)
    weights: np.ndarray  # T a
    excess: np.ndarray  # R T a - ρ a
    saving: float  # of description length, before the cost of its columns

    @property
    def residual(self) -> np.ndarray:
        """T R T a - ρ T a."""
        return applied(self.others.precision_planes, self.excess)


def beam(others: Model, source: Source) -> Beam:
    """Turn `source` on in the bands where that pays, beside the sources of `others`."""
    ratio, gain, weights, excess = beams(others.spectra.planes, others.precision_planes, source.columns)
    powers, saving = _best_runs(ratio, gain, others.spectra.samples)
    turned_on = Source(source.columns, source.drifts, powers, source.terms, source.held)
    return Beam(others, turned_on, ratio, gain, weights, excess, saving)


@kernel("UniTuple(i8, 2)(f8[::1])")
def _bands_and_runs(powers: np.ndarray) -> tuple[int, int]:
    """In how many bands a source is on, and in how many runs of them."""
    bands = runs = 0
    for k in range(len(powers)):
        bands += powers[k] > 0
        runs += powers[k] > 0 and not (k > 0 and powers[k - 1] > 0)
    return bands, runs


@inlined
def _squared_cosine(first, k, second, m):  # type: ignore[no-untyped-def]
    cosine = 0j
    for i in range(first.shape[1]):
        cosine += first[k, i].conjugate() * second[m, i]
    return cosine.real**2 + cosine.imag**2


@kernel("i8(c16[:, ::1], b1[::1], f8[::1], f8)")
def _jumps(columns: np.ndarray, on: np.ndarray, centres: np.ndarray, gap: float) -> int:
    """Over how many gaps in its bands a column comes back as another, which a second source would explain too."""
    count, last = 0, -1
    for k in range(len(on)):
        if on[k]:
            if last >= 0 and centres[k] - centres[last] > gap:
                count += _squared_cosine(columns, last, columns, k) < UNCHANGED
            last = k
    return count


@kernel("f8(c16[:, ::1], c16[:, ::1], f8[::1], f8[::1])")
def _closeness(first: np.ndarray, second: np.ndarray, first_powers: np.ndarray, second_powers: np.ndarray) -> float:
    """-Σ log sin² of the angle between two sources' unit columns, over the bands where both are on."""
    total, product = 0.0, 1.0
    for k in range(len(first)):
        if first_powers[k] > 0 and second_powers[k] > 0:
            product *= max(1 - _squared_cosine(first, k, second, k), 1e-4)
            if product < 1e-200:
                total, product = total - np.log(product), 1.0
    return total - np.log(product)


@kernel("Tuple((f8[::1], f8))(f8[::1], f8[::1], f8[::1])")
def _best_runs(ratio: np.ndarray, gain: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, float]:
    """A source's powers in the bands where it saves the most, by the Viterbi algorithm, and that saving."""
    bands = len(ratio)
    was_on = np.empty((bands, 2), np.bool_)
    off, on = 0.0, -1e300
    for k in range(bands):
        saving = samples[k] * (ratio[k] - 1 - np.log(ratio[k])) if ratio[k] > 1 else 0.0
        was_on[k, 0], was_on[k, 1] = on > off, on > off - _EDGE_COST
        off, on = max(off, on), max(on, off - _EDGE_COST) + saving - _BAND_COST
    powers, state = np.empty(bands), on > off
    for k in range(bands - 1, -1, -1):
        powers[k] = max(ratio[k] - 1, 0.0) / gain[k] if state else 0.0
        state = was_on[k, 1 if state else 0]
    return powers, max(on, off)
