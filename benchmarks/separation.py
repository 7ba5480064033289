"""The quality of blindly separated signals."""

import numpy as np
from gnuradio import blindarray as ba
from scipy.optimize import linear_sum_assignment

from .common import heading, over_trials, percent, row, run_parts
from .compiled import demodulate_flagship


def sinr_db(sent, received):
    """For each row of `sent`, in the row of `received` that suits it best; and which rows those are."""
    unit = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (sent, received)]
    share = np.abs(unit[0].conj() @ unit[1].T) ** 2
    sources, outputs = linear_sum_assignment(share, maximize=True)
    sinr = np.zeros(len(sent))
    sinr[sources] = 10 * np.log10(share[sources, outputs] / (1 - share[sources, outputs]))
    return sinr, outputs


def best_linear(sent, x):
    """The least-squares filter that knows what was sent."""
    return np.linalg.lstsq(x.T.astype(complex), sent.T, rcond=None)[0].T @ x


def against_linear(options):
    heading(
        "Scene",
        "Blind (dB)",
        "Best linear (dB)",
        "Mean difference",
        "Trials on target",
        "Error of the SINR estimate (dB)",
    )
    for kinds, channels, target in (("bpsk qpsk gmsk", 4, -1), ("bpsk bpsk bpsk", 2, 6)):

        def measure(seed, kinds=kinds, channels=channels):
            scene = ba.simulation.random_scene(kinds, channels, 20, seed=seed)
            x, sent = scene.samples(16384), scene.signals(16384)
            result = ba.identify(x)
            blind, outputs = sinr_db(sent, ba.unmix(x, result))
            estimate_error = ba.output_sinr(x, result)[outputs].mean() - blind.mean()
            return blind.mean(), sinr_db(sent, best_linear(sent, x))[0].mean(), abs(estimate_error)

        blind, linear, estimate_error = over_trials(measure, options).T
        row(
            f"{kinds} on {channels}",
            blind.mean(),
            linear.mean(),
            (blind - linear).mean(),
            percent(blind - linear > target),
            np.median(estimate_error),
        )


def flagship(options):
    errors, bits = demodulate_flagship(100)
    heading("Bits", "Errors", "Bit error rate")
    row(bits, errors, errors / bits)


if __name__ == "__main__":
    run_parts(__doc__, (against_linear, flagship), trials=200)
