"""How often the counts are right."""

from dataclasses import replace

import numpy as np
from gnuradio import blindarray as ba
from matplotlib.figure import Figure

from . import baselines, offair, scenes
from .common import IMAGES, heading, over_trials, percent, row, run_parts


def improper(x, **options):
    return ba.count_improper(x, **options).count


def right(scene, truth, counters, options, share=1.0):
    """Whether each of `counters` gives the trial's attribute `truth`: (counters, trials)."""

    def judge(seed):
        trial = scene(seed)
        return [counter(trial.x) == getattr(trial, truth) for counter in counters]

    return over_trials(judge, options, share).T


def ideal(x):
    return improper(x, model="ideal")


def total(x):
    return ba.count_sources(x).count


def improper_table(options):
    heading("Scene", "Target", "Default", 'model="ideal"')
    for name, (scene, target) in scenes.IMPROPER_COUNT.items():
        row(name, f"{target:.0%}", *map(percent, right(scene, "num_improper", (improper, ideal), options)))


def total_table(options):
    heading("Scene", "Target", "count_sources", "Eigenvalue MDL")
    for name, (scene, target) in scenes.TOTAL_COUNT.items():
        row(
            name,
            f"{target:.0%}",
            *map(percent, right(scene, "num_sources", (total, baselines.eigenvalue_mdl), options)),
        )


def false_alarms(options):
    rates = (0.1, 0.01, 0.001)
    heading("Scene", *(f"pfa {pfa}" for pfa in rates))
    for name, scene in scenes.NO_IMPROPER.items():
        counters = [lambda x, pfa=pfa: improper(x, method="glrt", pfa=pfa) for pfa in rates]
        row(name, *(1 - right(scene, "num_improper", counters, options, share=8).mean(axis=1)))


def extremes(options):
    def weak_neighbour(scene, rng):
        return replace(scene, sources=(scene.sources[0], replace(scene.sources[1], power_db=-20)))

    kinds = ["bpsk", "gmsk", "am", "qpsk"]
    cases = {
        f"BPSK, GMSK, AM, QPSK, faults, {n} samples": (scenes.drawn(kinds, samples=n, faults=True), share)
        for n, share in ((1024, 0.4), (32768, 0.2), (262144, 0.1))
    }
    cases |= {
        f"the same, 4096 samples, {snr} dB": (scenes.drawn(kinds, snr_db=snr, faults=True), 0.4) for snr in (30, 50)
    }
    cases["the same, 262144 samples, 50 dB"] = scenes.drawn(kinds, 4, 50, 262144, True), 0.1
    cases["BPSK at 30 dB and BPSK at 10 dB"] = (
        scenes.drawn(["bpsk"] * 2, snr_db=30, change=weak_neighbour),
        0.4,
    )
    cases["BPSK at 20 dB and BPSK at 0 dB, faults"] = (
        scenes.drawn(["bpsk"] * 2, snr_db=20, faults=True, change=weak_neighbour),
        0.4,
    )
    cases |= {
        f"MSK recording, {n} samples": (scenes.off_air([offair.MSK], num_samples=n), 0.4) for n in (4096, 8192, 65536)
    }
    cases |= {
        f"off-air mixture of 3, {n} samples": (scenes.off_air(offair.BPSK, num_samples=n), 0.4) for n in (4096, 65536)
    }
    heading("Scene", "Trials", "Improper count right", "Total count right")
    for name, (scene, share) in cases.items():

        def judge(seed, scene=scene):
            trial = scene(seed)
            found = ba.count_sources(trial.x)
            return found.num_improper == trial.num_improper, found.count == trial.num_sources

        outcomes = over_trials(judge, options, share)
        row(name, len(outcomes), *map(percent, outcomes.T))


def real_arrays(options):
    heading("Capture", "Antennas", "Users", "Improper", "Total", "Eigenvalue MDL", "Doubt")
    for name, users in offair.OFDM_USERS.items():
        x = offair.ofdm_capture(name)
        row(
            name,
            len(x),
            users,
            improper(x),
            total(x),
            baselines.eigenvalue_mdl(x),
            ba.identify(x).reason or "none",
        )


def against_snr(options):
    levels = np.arange(-15, 21, 2.5)
    counters = {
        "default (MDL)": improper,
        "GLRT, pfa 0.001": lambda x: improper(x, method="glrt"),
        'model="ideal"': ideal,
    }
    shares = np.array(
        [
            right(scenes.drawn(["bpsk"] * 2, snr_db=snr), "num_improper", counters.values(), options, 0.4).mean(axis=1)
            for snr in levels
        ]
    )
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve, marker in zip(counters, shares.T, "osx", strict=True):
        axes.plot(levels, curve, marker=marker, label=name)
    axes.set(
        xlabel="SNR for each source and antenna (dB)",
        ylabel="Share counted right",
        title="2 BPSK, 4 antennas, 4096 samples",
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(IMAGES / "count-against-snr.png")
    heading("SNR (dB)", *levels)
    row("default", *shares[:, 0])


if __name__ == "__main__":
    run_parts(__doc__, (improper_table, total_table, false_alarms, extremes, real_arrays, against_snr), trials=500)
