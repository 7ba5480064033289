"""Filters for sources with one column each."""

import numpy as np

from ..dsp.dc import carrier_amplitudes
from ..dsp.imbalance import balance
from ..dsp.moments import frame_moments, hermitian, power
from .design import Design, Task
from .filters import Beamformer
from .linear import mmse_filters
from .memory import Memory, flat_footprint, held_column
from .receiver import ReceiverEstimate, remove_dc
from .widely_linear import widely_linear_estimate


def flat_design(x: np.ndarray, task: Task, memory: Memory, receiver: ReceiverEstimate) -> Design:
    """For one frame `x` (channels, samples). With more sources than axes, it has their signals and no filter."""
    balanced, count, samples = balance(frame_moments(x[None])), task.sources.num_sources, x.shape[1]
    rank, mean, image = int(balanced.moments.rank[0]), balanced.moments.mean[0], balanced.image[0]
    if not rank:
        return Design(None, np.zeros(count), np.zeros(count), np.zeros((count, samples), np.complex64))
    values, to_axes = np.maximum(balanced.values[0, :rank], 1e-300), hermitian(balanced.vectors[0, :, :rank])
    mixing = np.column_stack([held_column(*pair) for pair in zip(task.sources.mixing.T, task.earlier, strict=True)])
    columns, dc = to_axes @ mixing + 1e-12 * np.abs(mixing).max(axis=0), receiver.dc(balanced)
    y = balanced.filtered(slice(None), to_axes[None])[0]
    if count > rank:
        dc = dc - mixing @ carrier_amplitudes(x, mixing) if dc.any() else dc
        signals, sinr = widely_linear_estimate(y + (to_axes @ (mean - dc))[:, None].astype(np.complex64), columns)
        return Design(None, sinr, np.zeros(count), signals)
    expected = np.zeros((rank, rank), complex)
    for footprint in task.absent.values():
        column = to_axes @ footprint.columns[:1].T.copy()
        expected += footprint.powers[0] * column @ hermitian(column)
    weights, sinr = mmse_filters(y / np.float32(values[0] ** 0.5), values / values[0], columns, expected / values[0])
    errors = power(weights) @ values / (1 + sinr)
    beamformer = Beamformer(weights @ to_axes, image)
    powers = sinr * errors + remove_dc(beamformer, x, dc, mean, mixing)
    footprints = [flat_footprint(*each, task.now) for each in zip(mixing.T, powers, task.earlier, strict=True)]
    memory.footprints |= dict(zip(task.ids, footprints, strict=True))
    return Design(beamformer, powers / errors, errors + [footprint.powers[0] for footprint in footprints])
