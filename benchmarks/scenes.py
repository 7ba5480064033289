"""The scenes of the accuracy tables. Each takes a seed and gives a `Trial`."""

from dataclasses import dataclass, replace

import numpy as np
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.simulation.waveforms import complex_normal

from . import offair


@dataclass(frozen=True)
class Trial:
    x: np.ndarray
    num_improper: int
    num_sources: int
    mixing: np.ndarray | None = None


def trial_of(scene, num_samples):
    return Trial(scene.samples(num_samples), scene.num_improper, len(scene.sources), scene.mixing)


def drawn(kinds, channels=4, snr_db=10, samples=4096, faults=False, change=None):
    """Random scenes; `change(scene, rng)` may alter each."""

    def make(seed):
        scene = sim.random_scene(kinds, channels, snr_db, faults=faults, seed=seed)
        return trial_of(change(scene, np.random.default_rng([seed, 1])) if change else scene, samples)

    return make


def with_noise(**fields):
    return lambda scene, rng: replace(scene, noise=replace(scene.noise, **fields))


def coloured(scene, rng):
    """Noise mixed across the antennas by a random matrix."""
    channels = len(scene.array)
    return with_noise(colour=complex_normal(rng, channels, channels) / np.sqrt(channels))(scene, rng)


def with_dc(scene, rng):
    channels = len(scene.array)
    dc = sim.random_receiver(rng, channels, scene.noise.power, dc_db=rng.uniform(-10, 20)).dc
    return replace(scene, receiver=sim.Receiver(np.ones(channels), np.zeros(channels), dc))


def shared_carrier(scene, rng):
    carrier = rng.choice([-1, 1]) * rng.uniform(0.02, 0.2)
    return replace(scene, sources=tuple(replace(source, carrier=carrier) for source in scene.sources))


def narrow_unequal(scene, rng):
    """The source inside noise that fills 1/12 of the band, through channels that differ by ±3 dB."""
    channels = len(scene.array)
    receiver = sim.Receiver(10 ** (rng.uniform(-3, 3, channels) / 20), np.zeros(channels), np.zeros(channels))
    sources = tuple(replace(s, carrier=rng.choice([-1, 1]) * rng.uniform(0.002, 0.035)) for s in scene.sources)
    return replace(with_noise(bandwidth=1 / 12)(scene, rng), sources=sources, receiver=receiver)


def one_to_three_bpsk(channels):
    return lambda seed: drawn(["bpsk"] * (1 + seed % 3), channels)(seed)


def detector_paper(is_coloured, samples=200):
    return lambda seed: Trial(sim.detector_paper_frame(samples, coloured=is_coloured, seed=seed), 4, 4)


def ggf_paper(samples=4000, snr_db=20, max_offset=0.0):
    return lambda seed: trial_of(sim.ggf_paper_scene(snr_db, max_offset=max_offset, seed=seed), samples)


def off_air(names, channels=4, **options):
    def make(seed):
        x, mixing = offair.off_air_mixture(names, channels, seed, **options)
        return Trial(x, len(names), len(names), mixing)

    return make


NOISE_ONLY = {
    "white noise": drawn([]),
    "noise coloured across antennas": drawn([], change=coloured),
    "noise and DC up to 20 dB over it": drawn([], change=with_dc),
    "noise that fills 1/8 of the band": drawn([], change=with_noise(bandwidth=1 / 8)),
    "impulsive noise": drawn([], change=with_noise(impulsive=True)),
}
NO_IMPROPER = NOISE_ONLY | {
    "Gaussian at 20 dB, receiver faults": drawn(["gaussian"], snr_db=20, faults=True),
    "QPSK and 16-QAM": drawn(["qpsk", "qam16"]),
}

# name: (scene, the share of trials that must be right)
IMPROPER_COUNT = {name: (scene, 0.99) for name, scene in NO_IMPROPER.items()} | {
    **{f"1 to 3 BPSK, {q} antennas": (one_to_three_bpsk(q), 0.97) for q in (4, 5, 8)},
    "2 BPSK on one carrier": (drawn(["bpsk"] * 2, change=shared_carrier), 0.97),
    "AM, GMSK and QPSK, receiver faults": (drawn(["am", "gmsk", "qpsk"], faults=True), 0.97),
    "2 BPSK, 2 antennas": (drawn(["bpsk"] * 2, 2), 0.97),
    "6 BPSK": (drawn(["bpsk"] * 6), 0.90),
    "6 BPSK, 16,384 samples": (drawn(["bpsk"] * 6, samples=16384), 0.90),
    "off-air mixture of 3": (off_air(offair.BPSK), 0.90),
    "detector paper's scene, white": (detector_paper(False), 0.92),
    "detector paper's scene, coloured": (detector_paper(True), 0.92),
}
TOTAL_COUNT = {name: (scene, 0.99) for name, scene in NOISE_ONLY.items()} | {
    "Gaussian, QPSK and BPSK, 5 antennas, faults": (
        drawn(["gaussian", "qpsk", "bpsk"], 5, faults=True),
        0.97,
    ),
    "a tone 40 dB over narrow noise, unequal channels": (drawn(["tone"], 4, 40, change=narrow_unequal), 0.95),
    "GGF paper's scene, 16,384 samples, offsets": (ggf_paper(16384, max_offset=0.01), 0.92),
}
IDENTIFICATION = {
    "GGF paper's scene": ggf_paper(),
    "BPSK, QPSK, GMSK, 16-QAM on 3": drawn(["bpsk", "qpsk", "gmsk", "qam16"], 3, 15, 8192),
    "6 BPSK on 4": drawn(["bpsk"] * 6, 4, 15, 8192),
    "2 Gaussian and QPSK on 4": drawn(["gaussian", "gaussian", "qpsk"], 4, 15, 8192),
    "off-air, 3 on 4": off_air(offair.BPSK),
    "off-air, 4 on 3": off_air((*offair.BPSK, offair.MSK), 3),
}
