"""The accuracy of bearings on a four-element circular array."""

from dataclasses import replace

import numpy as np
from gnuradio import blindarray as ba
from pyargus import directionEstimation as argus
from scipy.optimize import linear_sum_assignment

from .common import heading, over_trials, percent, row, run_parts, timed

ARRAY = ba.circular_array(4, 0.3)
KINDS = ("bpsk", "qpsk", "gmsk", "qam16", "bpsk", "qpsk")
SAMPLES, SNR_DB, APART = 16384, 20, 25


def calibrated_trial(seed, num_sources):
    """The samples, the true bearings, and a calibration from a source at 0° through the same channel phases."""
    rng = np.random.default_rng(seed)
    angles = (
        np.sort(rng.uniform(0, 360 - APART * num_sources, num_sources))
        + APART * np.arange(num_sources)
        + rng.uniform(0, 360)
    ) % 360
    receiver = ba.simulation.Receiver(np.exp(2j * np.pi * rng.random(4)), np.zeros(4), np.zeros(4))

    def received(kinds, bearings, seed):
        scene = ba.simulation.random_scene(kinds, 4, SNR_DB, seed=seed, bearings=bearings, geometry=ARRAY)
        return replace(scene, receiver=receiver).samples(SAMPLES)

    calibration = ba.calibrate(ba.identify(received(["qpsk"], [0], seed + 10**6)), ARRAY, 0)
    return received(KINDS[:num_sources], rng.permutation(angles), seed), angles, calibration


def misses(truth, found):
    """Degrees, for each true bearing; 180 for one that has no estimate."""
    gaps = np.abs((truth[:, None] - found + 180) % 360 - 180)
    errors, (sources, estimates) = np.full(len(truth), 180.0), linear_sum_assignment(gaps)
    errors[sources] = gaps[sources, estimates]
    return errors


def ours(x, calibration):
    return ba.bearings(ba.identify(x), ARRAY, calibration).angles


def music(x, calibration, num_sources):
    """pyArgus's MUSIC. It is told the count."""
    correlation = argus.corr_matrix_estimate((x / calibration.gains[:, None]).T, imp="fast")

    def spectrum(angles):
        return np.abs(argus.DOA_MUSIC(correlation, ARRAY.steering(angles), signal_dimension=num_sources))

    coarse = spectrum(np.arange(360))
    peaks = np.flatnonzero((coarse > np.roll(coarse, 1)) & (coarse >= np.roll(coarse, -1)))
    found = peaks[np.argsort(-coarse[peaks])[:num_sources]]
    for span in (1, 0.05):
        found = [near[spectrum(near).argmax()] for near in np.add.outer(found, np.linspace(-span, span, 41))]
    return np.array(found)


def accuracy(options):
    heading(
        "Sources",
        "Method",
        "RMS error (degrees)",
        "Median of the trials' RMS",
        "Trials within 2° RMS",
        "Time (ms)",
    )
    for count, name, method in (
        (6, "ours", ours),
        (2, "ours", ours),
        (2, "MUSIC", lambda *given: music(*given, 2)),
    ):

        def measure(seed, count=count, method=method):
            x, truth, calibration = calibrated_trial(seed, count)
            found, seconds = timed(method, x, calibration)
            return np.sqrt(np.mean(misses(truth, found) ** 2)), seconds

        errors, seconds = over_trials(measure, options).T
        row(
            count,
            name,
            np.sqrt(np.mean(errors**2)),
            np.median(errors),
            percent(errors < 2),
            1e3 * seconds.mean(),
        )


if __name__ == "__main__":
    run_parts(__doc__, (accuracy,), trials=200)
