import warnings
from dataclasses import replace

import numpy as np
import pytest
from gnuradio import blindarray as ba
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.detection.delays import aligned, channel_delays
from gnuradio.blindarray.dsp.delay import reach
from gnuradio.blindarray.stream.detection_report import health_fields
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import offair
from benchmarks.health import FAULTS, SOUND, faulty_frame, health_of, quantised


def scene_of(kinds="bpsk qpsk", channels=4, seed=0, **values):
    return sim.random_scene(kinds, channels, 20, seed=seed, **values)


@pytest.mark.parametrize(
    "delays", [(0, 0.4, 0, -0.3), (0, 0, 0, 7.5), (-1024, 0, 1024, 0), (0, 300.25, -40.5, 0), (0, 1), (0, 600.5)]
)
def test_delays_are_measured(delays):
    for seed in range(5):
        x = scene_of("qpsk gmsk" if len(delays) > 2 else "qpsk", len(delays), seed, delays=delays).samples(8192)
        assert channel_delays(x) == pytest.approx(delays, abs=0.06)


def test_a_late_channel_is_found_among_echoes():
    for seed in range(5):
        x = scene_of(seed=seed, delays=(0, 0, 200, 0), echoes=[(0, 2, -10), (1, 400, -6)]).samples(8192)
        assert channel_delays(x) == pytest.approx([0, 0, 200, 0], abs=1)


@pytest.mark.parametrize(
    ("kinds", "values"),
    [
        ("", {}),
        ("bpsk qpsk ofdm", {}),
        ("tone", {"delays": (0, 5, 0, 50)}),
        ("fm", {"delays": (0, 1, 0, 0), "bandwidths": [0.004]}),
        ("qpsk", {"echoes": [(0, 0.5, -6)]}),
        ("qpsk", {"echoes": [(0, 300, 0)]}),
        ("tone tone", {"bearings": [20, 90], "geometry": ba.circular_array(4, 0.3), "carriers": [0.1, 0.11]}),
        ("qpsk qpsk", {"carriers": [-0.1, 0.1], "bandwidths": [0.2, 0.2]}),
    ],
)
def test_no_delay_is_reported_where_none_shows(kinds, values):
    assert not any(channel_delays(scene_of(kinds, seed=seed, **values).samples(4096)).any() for seed in range(10))


@given(st.lists(st.floats(-200, 200), min_size=3, max_size=3))
def test_aligning_undoes_any_delays(delays):
    scene = replace(scene_of("qpsk", 3), noise=sim.Noise(0))
    x = aligned(replace(scene, delays=tuple(delays)).samples(1000), np.array(delays))
    assert x.shape[1] >= 1000 - np.ptp(delays) - 33
    assert np.allclose(x, scene.samples(x.shape[1], reach(-np.array(delays))[0]), atol=0.02)


@pytest.mark.parametrize("name", sorted(set(FAULTS) - {"unsynchronised"}))
def test_each_fault_is_named_with_its_channels(name):
    right = 0
    for seed in range(20):
        x, faulty = faulty_frame(name, np.random.default_rng(seed), 5, 8192)
        health = health_of(x)
        assert health.misleads
        right += getattr(health, name) == tuple(np.flatnonzero(faulty)) and ";" not in health.describe()
    assert right >= 18


@pytest.mark.parametrize(("channels", "length"), [(4, 2**20), (48, 16384)])
@pytest.mark.parametrize("name", ["mirrored", "iq_delayed", "out_of_step", "spurs"])
def test_faults_are_named_in_the_largest_frames_which_may_be_read_only(name, channels, length):
    x = np.ascontiguousarray(faulty_frame(name, np.random.default_rng(1), channels, length)[0], np.complex64)
    x.flags.writeable = False
    assert getattr(health_of(x), name)


@pytest.mark.parametrize("faulty", [[0, 1], [0, 0, 1, 1]])
def test_radios_that_differ_in_both_time_and_frequency(faulty):
    x = scene_of("qpsk", len(faulty), delays=300 * np.array(faulty)).samples(8192)
    health = health_of(x * np.exp(0.03j * np.outer(faulty, np.arange(8192))))
    assert health.misleads_once_aligned and len(health.unsynchronised) == sum(faulty)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_receiver_is_not_blamed(name):
    frames = (SOUND[name](np.random.default_rng(seed), 2 + seed % 4, 4096) for seed in range(60))
    assert sum(health_of(x).misleads for x in frames) <= 1


@pytest.mark.parametrize("steps", [None, 127, 2047])
def test_a_few_samples_at_the_limit_are_clipping_but_a_steady_envelope_is_not(steps):
    x = scene_of("gmsk").samples(8192)
    parts = scene_of().samples(8192).view(np.float32)
    limit = np.sort(np.abs(parts[2]))[-6 if steps is None else -100]
    parts[2] = parts[2].clip(-limit, limit)
    frames = [quantised(each, steps) if steps else each for each in (x, parts.view(np.complex64))]
    assert [health_of(frame).clipping for frame in frames] == [(), (2,)]


def test_streams_out_of_step_mislead_only_until_aligned():
    skewed, late = (health_of(scene_of(delays=(0, 0, 0, delay)).samples(4096)) for delay in (3, 300))
    assert not skewed.misleads and skewed.delays[3] == pytest.approx(3, abs=0.05) and skewed.describe() == ""
    assert late.misleads and not late.misleads_once_aligned and late.describe() == "out of step: channel 3"


def test_faults_keep_their_channel_numbers_beside_a_dead_channel():
    x = scene_of(channels=5, delays=(0, 0, 0, 0, 50)).samples(4096)
    x[1] = 0
    assert health_of(x).describe() == "dead: channel 1; out of step: channel 4"


def test_the_message_gives_frequencies_in_hz():
    x, n = scene_of().samples(8192), np.arange(8192)
    spurious, unlocked = x.copy(), x.copy()
    spurious[1] += 0.3 * np.exp(2j * np.pi * -0.31 * n)
    unlocked[3] *= np.exp(2j * np.pi * 1.5e-3 * n)
    first, second = (health_fields(ba.count_improper(y).health, 1e6) for y in (spurious, unlocked))
    assert first["spurs"].tolist() == [1] and first["spur_frequencies"][1] == pytest.approx(-310e3, abs=130)
    assert second["misleads"] and second["frequency_offsets"] == pytest.approx([0, 0, 0, 1500], abs=1)


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize("name", offair.OFDM_USERS)
def test_real_arrays_are_sound(name):
    assert health_of(offair.ofdm_capture(name)).describe() == ""


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(sim.KINDS), max_size=3),
    st.sampled_from([2, 3, 8, 24]),
    st.sampled_from([16, 127, 128, 300, 1021, 2048]),
    st.sampled_from([-20, 30, 190]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.sampled_from(["plain", "real", "half silent", "impulse", "signs", "shifted", "conjugate twin"]),
    st.integers(0, 1000),
)
def test_any_finite_frame_gives_a_finite_answer_and_no_warning(kinds, channels, length, snr_db, scale, form, seed):
    x = sim.random_scene(kinds, channels, snr_db, seed=seed).samples(length)
    x = {
        "plain": x,
        "real": x.real + 0j,
        "half silent": x * (np.arange(length) > length / 2),
        "impulse": x * (np.arange(length) == seed % length),
        "signs": np.sign(x.real) + 1j * np.sign(x.imag),
        "shifted": np.array([np.roll(x[0], seed * k) for k in range(channels)]),
        "conjugate twin": np.vstack([x[1:], x[-1].conj()]),
    }[form]
    x = (scale * x).astype(np.complex64)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        health, delays = health_of(x), channel_delays(x)
    assert np.isfinite([health.delays, health.frequency_offsets, delays]).all()
