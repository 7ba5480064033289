"""Whether the spectral model leaves anything unexplained."""

import numpy as np

from ..dsp.moments import power
from .levels import FALSE_ALARMS
from .whittle import Model

_MODEL_ERROR = 1.5  # the factor by which a band's power in some direction may exceed the model's


def explains_the_bands(model: Model) -> bool:
    """Whether no band has an eigenvalue of C⁻¹ R beyond sampling noise and the model's own error.

    The largest of n samples in Q dimensions lies near (1 + √(Q / n))² (Marchenko and Pastur 1967).
    """
    spectra = model.spectra
    samples = np.where(model.on_counts > 1, spectra.busy_samples, spectra.samples)
    limit = _MODEL_ERROR * (1 + np.sqrt(model.channels / samples)) ** 2
    whitened = model.precision @ spectra.covariances
    # Σ (λ - 1)² bounds the largest eigenvalue, and spares most bands the decomposition.
    bound = np.einsum("kij,kji->k", whitened, whitened).real - 2 * np.einsum("kii->k", whitened).real + model.channels
    suspect = bound > power(limit - 1)
    excess = np.maximum(np.linalg.eigvals(whitened[suspect]).real.max(axis=1, initial=0) / limit[suspect], 1)
    return bool(samples[suspect] @ (excess - 1 - np.log(excess)) < -np.log(FALSE_ALARMS))
