"""The count and its verdict on kinds of trouble beyond echoes and delays."""

from dataclasses import replace

import numpy as np
from gnuradio import blindarray as ba
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.simulation.waveforms import complex_normal
from scipy.optimize import linear_sum_assignment

from .baselines import eigenvalue_mdl
from .common import heading, over_trials, percent, row, run_parts

KINDS = ("bpsk", "qpsk", "qam16", "gmsk", "fm", "fsk4", "am", "ofdm", "chirp")
RIGHT = 0.9  # of the energy that a source's best column holds


def energy_shares(images, mixing):
    """Of each source's energy along each column, relative to its best column: (sources, columns)."""
    covariances = images @ images.conj().swapaxes(1, 2)
    along = np.einsum("ic,pij,jc->pc", mixing.conj(), covariances, mixing).real
    return along / np.linalg.eigvalsh(covariances)[:, -1:]


def drawn(rng, echoes=lambda rng, source: (), channels=None, count=None, kinds=KINDS, spread=0.3):
    """One to three sources of any width on 3 to 7 antennas: their images and the noise, 6000 to 20,000 samples."""
    channels = channels or int(rng.integers(3, 8))
    count, samples = count or int(rng.integers(1, 4)), int(rng.integers(6000, 20000))
    scene = sim.random_scene(
        rng.choice(kinds, count).tolist(),
        channels,
        rng.uniform(8, 25),
        carriers=rng.uniform(-spread, spread, count),
        bandwidths=np.geomspace(0.02, 0.3, 50)[rng.integers(50 * (spread < 0.1) * 4 // 5, 50, count)],
        levels_db=rng.uniform(-8, 0, count),
        echoes=[echo for source in range(count) for echo in echoes(rng, source)],
        seed=int(rng.integers(2**62)),
    )
    return scene.images(samples).astype(complex), replace(
        scene, sources=(), array=scene.array[:, :0], echoes=()
    ).samples(samples)


def dense_scattering(rng):
    """Eight echoes a source, whose power falls off over up to 20 samples."""

    def echoes(rng, source):
        delays = rng.exponential(rng.uniform(0.5, 5), 8).clip(0.05, 20)
        return [(source, delay, -12 - delay / 2 + rng.uniform(-3, 3)) for delay in delays]

    images, noise = drawn(rng, echoes)
    return images.sum(axis=0) + noise, images


def analogue_filters(rng):
    """Each channel has its own 1 dB of ripple, and the group delay that goes with it."""
    images, noise = drawn(rng)
    channels, samples = noise.shape
    taps = np.column_stack([np.ones(channels), 0.04 * complex_normal(rng, channels, 6)])
    images, noise = (np.fft.ifft(np.fft.fft(x) * np.fft.fft(taps, samples)) for x in (images, noise))
    return images.sum(axis=0) + noise, images


def eight_bits(rng):
    """An RTL-SDR's converter, 12 to 24 dB under full scale, with its half-step offset."""
    images, noise = drawn(rng)
    x = images.sum(axis=0) + noise
    x *= 128 * 10 ** (-rng.uniform(12, 24) / 20) / x.std()
    return np.floor(x.real).clip(-128, 127) + 1j * np.floor(x.imag).clip(-128, 127), images


def phase_noise(rng):
    """Each channel's oscillator wanders by itself, 0.3 to 2 degrees RMS, within 1% of the sample rate."""
    images, noise = drawn(rng)
    channels, samples = noise.shape
    spectrum = complex_normal(rng, channels, samples) / np.hypot(1, np.fft.fftfreq(samples) / 0.01)
    phases = np.fft.ifft(spectrum).real
    return (images.sum(axis=0) + noise) * np.exp(1j * np.radians(rng.uniform(0.3, 2)) * phases / phases.std()), images


def compression(rng):
    """An amplifier whose third-order products are 35 to 50 dB down."""
    images, noise = drawn(rng)
    x = images.sum(axis=0) + noise
    return x * (1 - 10 ** (-rng.uniform(35, 50) / 20) * np.abs(x / x.std()) ** 2), images


def ignition_noise(rng):
    """A few impulses, each from a direction of its own and 20 to 40 dB over the signals."""
    images, noise = drawn(rng)
    x = images.sum(axis=0) + noise
    at = rng.integers(x.shape[1], size=rng.integers(1, 10))
    x[:, at] += x.std() * 10 ** (rng.uniform(20, 40, len(at)) / 20) * complex_normal(rng, len(x), len(at))
    return x, images


def gain_step(rng):
    """A gain control that steps all channels by up to 10 dB in mid-frame."""
    images, noise = drawn(rng)
    gains = np.where(
        np.arange(noise.shape[1]) < rng.uniform(0.2, 0.8) * noise.shape[1], 1, 10 ** rng.uniform(-0.5, 0.5)
    )
    return (images.sum(axis=0) + noise) * gains, images * gains


def unequal_three_on_two(rng):
    """Three overlapping sources up to 8 dB apart on two antennas."""
    images, noise = drawn(rng, channels=2, count=3, kinds=KINDS[:4], spread=0.09)
    return images.sum(axis=0) + noise, images


def too_many_with_echoes(rng):
    """Three co-channel sources with echoes on two antennas, which nothing here can count."""
    images, noise = drawn(rng, lambda rng, source: [(source, rng.uniform(0.5, 4), -12)], 2, 3, KINDS[:4], 0.03)
    return images.sum(axis=0) + noise, images


SCENES = (
    dense_scattering,
    analogue_filters,
    eight_bits,
    phase_noise,
    compression,
    ignition_noise,
    gain_step,
    unequal_three_on_two,
    too_many_with_echoes,
)


def judged(x, images):
    """Count right; reliable; reliable but wrong; the count by eigenvalue MDL right."""
    result = ba.identify(x)
    is_counted = is_right = result.num_sources == len(images)
    if is_counted:
        shares = energy_shares(images, result.mixing)
        is_right = shares[linear_sum_assignment(shares, maximize=True)].min() > RIGHT
    return is_counted, result.reliable, result.reliable and not is_right, eigenvalue_mdl(x) == len(images)


def verdicts(options):
    heading("Scene", "Count right", "Reliable", "Reliable but wrong", "Eigenvalue MDL right")
    for scene in SCENES:
        outcomes = over_trials(lambda seed, scene=scene: judged(*scene(np.random.default_rng(seed))), options)
        row(scene.__doc__.rstrip("."), *map(percent, outcomes.T))


if __name__ == "__main__":
    run_parts(__doc__, (verdicts,), trials=200)
