"""The sources of a model as a user sees them: at the antennas, with their centres, bandwidths and powers."""

from dataclasses import dataclass

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.matrices import inner_product
from ..dsp.moments import power
from .response import Response, flat_response
from .result import standard_columns
from .spectral_frame import SpectralFrame
from .whittle import Source

_OCCUPIED_SHARE = 0.99


@dataclass(frozen=True)
class Description:
    """One source."""

    column: np.ndarray  # that holds most of its energy
    power: float  # at an antenna
    frequency: float
    extent: tuple[float, float]  # of the band that holds 99% of its power; the upper end may be above 0.5
    response: Response


def described(spectral: SpectralFrame, source: Source, delays: np.ndarray) -> Description:
    """`source` as channels with these `delays` deliver it."""
    spectra, on = spectral.empty.spectra, source.on
    if not on.any():
        column = standard_columns(spectral.to_antennas @ source.columns[:1].T)[:, 0]
        return Description(column, 0.0, np.nan, (np.nan, np.nan), flat_response(column))
    columns = spectral.to_antennas @ source.columns[on].T
    norms, centres, spreads = np.sqrt(power(columns).sum(axis=0)), spectra.centres[on], spectra.spreads[on]
    powers = (source.powers * spectral.units * spectra.widths)[on] * norms**2
    shares, columns = powers / powers.sum(), columns / norms
    column = standard_columns(columns[:, :1])[:, 0]
    if source.terms == 1:
        columns = np.repeat(column[:, None], len(centres), axis=1)
    if source.terms > 1 or delays.any():
        column = principal_column(Response(centres, columns, shares), delays, spreads)
    if source.terms > 1:
        columns = columns * np.exp(-1j * np.angle(inner_product(column, columns[:, shares.argmax()])))

    extent = _extent(centres, spreads, shares, 1 / spectral.spectrum.shape[1])
    frequency = (shares @ centres + 0.5) % 1 - 0.5
    return Description(column, powers.sum() / len(column), frequency, extent, Response(centres, columns, shares))


@kernel("UniTuple(f8, 2)(f8[::1], f8[::1], f8[::1], f8)")
def _extent(centres: np.ndarray, spreads: np.ndarray, shares: np.ndarray, narrowest: float) -> tuple[float, float]:
    """The ends of the occupied band. Each band's power is taken to be even, over the width that gives its spread."""
    ends, below, high = np.full(2, np.nan), 0.0, -np.inf
    for k in range(len(centres)):
        half = max(np.sqrt(3) * spreads[k], narrowest / 2)
        low = max(centres[k] - half, high)
        high = max(centres[k] + half, low)
        for side in range(2):
            missing = 0.5 + (side - 0.5) * _OCCUPIED_SHARE - below
            if missing >= 0 and shares[k] > 0:
                ends[side] = low + (high - low) * min(missing / shares[k], 1.0)
        below += shares[k]
    return ends[0], ends[1]


def principal_column(response: Response, delays: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The leading eigenvector of ∫ S(f) a(f) a(f)ᴴ df. The power at each knot has the standard deviation `spreads`."""
    columns = response.columns * np.exp(-2j * np.pi * np.outer(delays, response.frequencies))
    coherence = np.sinc(np.sqrt(12) * np.subtract.outer(delays, delays)[..., None] * spreads)
    covariance = np.einsum("ik,jk,ijk->ij", columns * response.shares, columns.conj(), coherence)
    return standard_columns(np.linalg.eigh(covariance)[1][:, -1:])[:, 0]
