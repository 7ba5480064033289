"""Scenes made from public recordings, which are not part of the project (see docs/figures.md)."""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from gnuradio.blindarray.simulation import Noise, random_array
from scipy.io import loadmat, wavfile
from scipy.signal import hilbert

DATA = Path(os.environ.get("BLINDARRAY_DATA", Path(__file__).parents[2] / "shared" / "data"))

BPSK = ("bpsk/ao73.wav", "bpsk/pwsat2.wav", "bpsk/by701.wav")
MSK = "msk/1200bps_burst_sample1.wav"
OFDM_USERS = {"mimo_60_145_try_2.mat": 2, "mimo_60_145_try_4.mat": 2, "simo_189_24_145.mat": 1}

# The samples during which each transmitter is on, read from the recording's power.
_ON = {
    BPSK[0]: [(0, 267_000)],
    BPSK[1]: [(34_000, 102_000), (146_000, 280_000), (508_000, 589_000)],
    BPSK[2]: [(108_000, 378_000), (388_000, 608_000)],
    MSK: [(168_000, 255_000), (359_000, 446_000)],
}


@cache
def analytic_signal(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        return hilbert(wavfile.read(DATA / name)[1].astype(float))


def off_air_mixture(names, num_channels, seed, num_samples=8192, snr_db=20, only_on=True):
    """Stretches of the recordings, shifted by up to ±0.05 fs, through a random array: (x, mixing)."""
    rng = np.random.default_rng(seed)
    signals = []
    for name in names:
        recording = analytic_signal(name)
        spans = [s for s in (_ON[name] if only_on else [(0, len(recording))]) if s[1] - s[0] > num_samples]
        first, last = spans[rng.integers(len(spans))]
        stretch = recording[rng.integers(first, last - num_samples) :][:num_samples]
        shift = np.exp(2j * np.pi * rng.uniform(-0.05, 0.05) * np.arange(num_samples))
        signals.append(stretch * shift / stretch.std())
    mixing = random_array(rng, num_channels, len(names))
    noise = Noise(10 ** (-snr_db / 10)).samples(num_channels, seed, 0, num_samples)
    return (mixing @ signals + noise).astype(np.complex64), mixing


def ofdm_capture(name):
    """A real array capture, (channels, samples)."""
    x = loadmat(DATA / "ofdm-array" / name)["rx_vec_iris"]
    return np.ascontiguousarray(x if len(x) < x.shape[1] else x.T, np.complex64)
