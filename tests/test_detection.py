from dataclasses import replace

import numpy as np
import pytest
from gnuradio import blindarray as ba
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.detection.analysis import BatchAnalysis, analyse_frame
from gnuradio.blindarray.detection.ideal import box_thresholds, glrt_count, mdl_count
from gnuradio.blindarray.detection.lines import Line
from gnuradio.blindarray.detection.result import DetectorSettings
from gnuradio.blindarray.detection.spectral_correlation import SpectralCorrelation
from gnuradio.blindarray.dsp.moments import frame_moments, single_precision
from gnuradio.blindarray.simulation.waveforms import complex_normal
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import chdtri

from benchmarks import baselines, scenes

from .rig import samples_of

SIMULATED = {name: scene for name, (scene, _) in scenes.IMPROPER_COUNT.items() if "off-air" not in name}


@pytest.mark.parametrize("name", SIMULATED)
def test_default_count_on_each_scene(name):
    trials = [SIMULATED[name](seed) for seed in range(8)]
    assert sum(ba.count_improper(trial.x).count == trial.num_improper for trial in trials) >= 7


@given(st.integers(2, 12), st.integers(16, 400), st.integers(0, 5), st.integers(0, 999))
def test_ideal_model_equals_the_plain_detector(channels, samples, sources, seed):
    rng = np.random.default_rng(seed)
    x = complex_normal(rng, channels, sources) @ rng.standard_normal((sources, samples))
    x = (x + 0.5 * complex_normal(rng, channels, samples)).astype(np.complex64)
    assert ba.count_improper(x, model="ideal").count == baselines.plain_count(x)


@pytest.mark.parametrize("method", ["mdl", "glrt"])
def test_ideal_model_with_fewer_samples_than_sensors(method):
    result = ba.count_improper(sim.detector_paper_frame(45), model="ideal", method=method)
    assert 2 <= result.count <= 4 and result.rank <= 15
    assert ba.count_improper(sim.detector_paper_frame(300), model="ideal", method=method).count == 4


@pytest.mark.parametrize(("rank", "pfa"), [(2, 0.1), (4, 0.05), (6, 0.2)])
def test_ideal_glrt_has_its_false_alarm_rate(rank, pfa):
    """Only (r - s)(r - s + 1) degrees of freedom give it. Each rank is tested alone, without the maximum over ranks."""
    x = complex_normal(np.random.default_rng(rank), 2000, rank, 60)
    white = np.linalg.svd(x, full_matrices=False)[2]
    circularity = np.linalg.svd(white @ white.swapaxes(1, 2), compute_uv=False)
    counts = [glrt_count(residue, 60, box_thresholds(rank, pfa)) for residue in np.log(1 - circularity**2)]
    assert np.mean(np.array(counts) > 0) == pytest.approx(pfa, rel=0.25)


@pytest.mark.parametrize("found", [0, 1, 2])
def test_ideal_rules_turn_where_their_equations_say(found):
    """Of 4 coefficients, `found` are large, the next is just under or over what the rule asks, and the rest are 0."""
    samples, left = 500, 4 - found
    for margin, expected in ((0.98, found), (1.02, found + 1)):
        residue = np.r_[np.full(found, -3.0), np.zeros(left)]
        residue[found] = -margin * 2 * left * np.log(samples) / samples
        assert mdl_count(residue, samples) == expected
        residue[found] = -margin * chdtri(left * (left + 1), 0.01) / (samples - 4)
        assert glrt_count(residue, samples, box_thresholds(4, 0.01)) == expected


def test_ideal_model_reports_its_ceiling():
    result = ba.count_improper(samples_of("bpsk bpsk bpsk", 3, carriers=[0, 0, 0]), model="ideal")
    assert (result.count, result.saturated) == (2, True)


@given(st.floats(-25, 25), st.permutations(range(4)), st.floats(0, 6.28))
def test_count_ignores_scale_channel_order_and_phase(exponent, order, phase):
    x = samples_of("bpsk gmsk qpsk").astype(complex)
    assert ba.count_improper(10**exponent * np.exp(1j * phase * np.arange(4))[:, None] * x[order]).count == 2


@pytest.mark.parametrize("model", ["receiver", "ideal"])
def test_a_frame_gives_the_same_in_any_batch(model):
    frames = np.stack([samples_of(["bpsk", "gmsk", "am"][: seed % 4], seed=seed, faults=seed > 4) for seed in range(9)])
    settings = DetectorSettings(model=model)
    alone = [BatchAnalysis(frame[None], settings).circularity()[0] for frame in frames]
    assert np.array_equal(BatchAnalysis(frames, settings).circularity(), alone)


def test_carriers_are_found_over_the_whole_band():
    x = samples_of("bpsk gmsk am", carriers=[-0.37, 0.05, 0.31], samples=8192)
    assert np.allclose(np.sort(ba.count_improper(x, sample_rate=1e6).carrier_offsets), [-370e3, 50e3, 310e3], atol=200)


def test_equal_sources_that_look_like_a_noise_floor():
    rng, n = np.random.default_rng(0), np.arange(4096)
    signals = rng.choice([-1, 1], (4, 4096)) * np.exp(2j * np.pi * np.outer([0.01, 0.05, -0.1, 0.2], n))
    assert ba.count_improper(np.fft.fft(np.eye(4)) @ signals + 0.1 * complex_normal(rng, 4, 4096)).count == 4


@pytest.mark.parametrize(("samples", "snr_db"), [(131072, 10), (4096, 50), (32768, 50)])
def test_the_count_holds_on_long_and_strong_frames(samples, snr_db):
    assert ba.count_improper(samples_of("bpsk gmsk am qpsk", 4, samples, snr_db, faults=True, seed=10)).count == 3


def test_a_carrier_that_drifts_through_a_long_frame_is_one_source():
    n = np.arange(65536)
    assert ba.count_improper(samples_of("bpsk", 2, 65536, 10) * np.exp(1j * np.pi * 3e-8 * n**2)).count == 1


def test_a_source_20_db_under_its_neighbour():
    scene = sim.random_scene("bpsk bpsk", 4, 25)
    assert (
        ba.count_improper(
            replace(scene, sources=(scene.sources[0], replace(scene.sources[1], power_db=-20))).samples(4096)
        ).count
        == 2
    )


@pytest.mark.parametrize(("kinds", "channels"), [("bpsk", 2), ("gmsk", 4), ("bpsk gmsk am", 8)])
def test_channels_that_differ_a_little_in_delay_add_no_sources(kinds, channels):
    turns = np.outer(np.linspace(0, 0.1, channels), np.fft.fftfreq(8192))
    x = np.fft.ifft(np.fft.fft(samples_of(kinds, channels, 8192, 45, faults=True)) * np.exp(2j * np.pi * turns))[
        :, 2048:6144
    ]
    assert ba.count_improper(x).count == len(kinds.split())


@pytest.mark.parametrize(("carrier", "expected"), [(0, 0), (0.002, 1)])
def test_a_tone_at_0_hz_is_dc(carrier, expected):
    result = ba.count_sources(samples_of("tone", carriers=[carrier]))
    assert (result.num_improper, result.count) == (expected, expected)


@pytest.mark.parametrize("kinds", ["bpsk", "gmsk", "am", "gmsk bpsk qpsk", "gmsk gmsk"])
@pytest.mark.parametrize("trouble", ["echoes", "skew", "late channel"])
def test_transmitters_are_counted_and_not_their_paths(kinds, trouble):
    sources, rng = len(kinds.split()), np.random.default_rng(len(kinds))
    options = {
        "echoes": {"echoes": [(k, rng.uniform(1, 14), level) for k in range(sources) for level in (-2, -7)]},
        "skew": {"delays": [0, 4.3, -2.6, 1.1]},
        "late channel": {"delays": [0, 0, 0, 300]},
    }[trouble]
    carriers = [0.031, -0.022, 0.005][:sources]
    result = ba.count_improper(samples_of(kinds, 4, 8192, 25, carriers=carriers, faults=True, **options))
    expected = sorted(f for f, kind in zip(carriers, kinds.split(), strict=True) if kind != "qpsk")
    assert np.sort(result.carrier_offsets) == pytest.approx(expected, abs=2e-4)


def test_a_line_that_is_not_there_has_no_response():
    y = complex_normal(np.random.default_rng(0), 4, 8192).astype(np.complex64)
    responses = SpectralCorrelation(y, 128).responses(Line(0.123, np.eye(4), range(8192)))
    assert abs(np.trace(responses.sum(axis=0))) < 0.03  # chance alone gives 0.25, and a source 1


def test_a_column_under_echoes_holds_most_of_its_source():
    scene = sim.random_scene("bpsk", 4, 30, echoes=[(0, 9, -10)])
    (column,) = analyse_frame(scene.samples(4096)).improper_columns.T
    strongest = np.linalg.svd(scene.images(4096)[0], full_matrices=False)[0][:, 0]
    assert abs(np.vdot(strongest, column)) > 0.99 * np.linalg.norm(column)


@pytest.mark.parametrize(
    "options", [{"bandwidths": [0.02, 0.5]}, {"echoes": [(0, 7, -4), (1, 11, -6)]}, {"delays": [0, 2.5, -1, 4]}]
)
def test_two_transmitters_on_one_carrier_stay_two(options):
    assert ba.count_improper(samples_of("bpsk bpsk", 4, 8192, 25, carriers=[0.1, 0.1], **options)).count == 2


@pytest.mark.parametrize("seed", range(4))
def test_two_signals_with_the_same_wander_make_no_carrier_between_them(seed):
    """Their product is a steady line at the sum of their frequencies, though each is proper."""
    rng, n = np.random.default_rng(seed), np.arange(8192)
    wander = np.exp(1j * np.cumsum(np.convolve(rng.standard_normal(8192), np.hanning(40), "same")) * 0.02)
    signals = np.array([wander, wander.conj()]) * np.exp(2j * np.pi * np.outer([-0.167, 0.0625], n))
    assert ba.count_improper(10 * complex_normal(rng, 4, 2) @ signals + complex_normal(rng, 4, 8192)).count == 0


def test_a_gap_at_the_carrier_is_no_cross_term():
    rng, n = np.random.default_rng(0), np.arange(4096)
    gap = np.abs(np.abs(np.fft.fftfreq(4096)) - 0.15) < 0.04
    audio = np.fft.ifft(np.fft.fft(rng.standard_normal(4096)) * gap).real
    x = 8 * complex_normal(rng, 4, 1) * audio * np.exp(0.2j * n) + complex_normal(rng, 4, 4096)
    assert ba.count_improper(x).carrier_offsets == pytest.approx([0.1 / np.pi], abs=1e-4)


def test_two_tones_from_one_direction_have_no_carrier_between_them():
    rng, n = np.random.default_rng(0), np.arange(4096)
    tones = np.exp(2j * np.pi * 0.05 * n) + 0.9 * np.exp(2j * np.pi * 0.17 * n)
    result = ba.count_improper(3 * complex_normal(rng, 4, 1) * tones + complex_normal(rng, 4, 4096))
    assert result.count == 1 and np.abs(result.carrier_offsets - [0.05, 0.17]).min() < 1e-4


@pytest.mark.parametrize("kind", ["fm", "fsk4", "qpsk"])
@pytest.mark.parametrize(("samples", "bandwidth"), [(4096, 0.005), (65536, 0.002)])
def test_a_narrow_proper_signal_is_not_taken_for_a_tone(kind, samples, bandwidth):
    frames = [samples_of(kind, 2, samples, bandwidths=[bandwidth], seed=seed) for seed in range(3)]
    assert [ba.count_improper(x).count for x in frames] == [0] * 3


@pytest.mark.parametrize(("kinds", "expected"), [("qpsk", 0), ("bpsk", 1), ("gmsk qpsk", 1), ("tone", 1)])
@pytest.mark.parametrize("settling", [800, 8000])
def test_a_settling_iq_image_adds_no_source(kinds, expected, settling):
    x = samples_of(kinds, 4, 16384, 35, carriers=[0.02, -0.03][: len(kinds.split())])
    image = 0.06 * np.exp(1j * np.arange(4)[:, None] ** 2 - np.arange(16384) / settling)
    assert ba.count_improper(x + image * x.conj()).count == expected


def test_a_pulsing_signal_and_its_settling_image_make_no_source_at_the_pulse_rate():
    rng, n = np.random.default_rng(0), np.arange(16384)
    signal = complex_normal(rng, 16384) * (1 + 0.5 * np.cos(0.4 * n))
    x = 56 * complex_normal(rng, 4, 1) * signal + complex_normal(rng, 4, 16384)
    assert ba.count_improper(x + 0.06 * np.exp(1j * np.arange(4)[:, None] ** 2 - n / 4000) * x.conj()).count == 0


@pytest.mark.parametrize(
    ("kinds", "options"),
    [
        ("qpsk bpsk", {"echoes": [(0, 5.5, -3), (1, 9, -6)]}),
        ("qpsk gmsk", {"delays": [0, 3.3, -1.5, 0.4]}),
        ("tone", {"carriers": [0.002]}),
        ("qpsk bpsk", {"carriers": [0.2, 0], "echoes": [(0, 5.5, -3), (1, 9, -6)]}),
    ],
)
def test_the_iq_image_of_a_50_db_signal_is_left_under_the_noise(kinds, options):
    scene, image = sim.random_scene(kinds, 4, 50, **options), 0.03 * np.exp(1j * np.arange(4) ** 2)
    x = scene.samples(4096)
    error = analyse_frame((x + image[:, None] * x.conj()).astype(np.complex64)).image - image
    left, noise = error[:, None] * scene.images(4096)[0].conj(), scene.noise.power
    column = scene.mixing[:, :1] / np.linalg.norm(scene.mixing[:, 0])  # an image along its own source adds none
    assert np.mean(np.abs(left - column @ (column.conj().T @ left)) ** 2) < noise / 2


@given(
    st.integers(2, 9),
    st.sampled_from([16, 17, 50, 333, 1000, 8200]),
    st.lists(st.sampled_from(["tone", "real", "impulse", "step", "noise", "dc"]), min_size=1, max_size=3),
    st.floats(-160, 160),
    st.sampled_from(["plain", "rounded", "one channel", "copies"]),
    st.integers(0, 999),
)
@pytest.mark.filterwarnings("error")
def test_any_finite_frame_gives_a_finite_result_and_no_warning(channels, samples, parts, exponent, shape, seed):
    rng, n = np.random.default_rng(seed), np.arange(samples)
    waves = {
        "tone": lambda: np.exp(2j * np.pi * rng.choice([0.25, 0.5, rng.random(), 1 / samples]) * n),
        "real": lambda: rng.choice([-1, 1], samples),
        "impulse": lambda: n == rng.integers(samples),
        "step": lambda: n > rng.integers(samples),
        "noise": lambda: complex_normal(rng, channels, samples),
        "dc": lambda: np.ones(samples),
    }
    x = sum(10 ** rng.uniform(-4, 2) * complex_normal(rng, channels, 1) * waves[part]() for part in parts)
    x = {"plain": x, "rounded": x.round(), "one channel": x * (np.arange(channels) == 0)[:, None]}.get(
        shape, x[[0] * channels]
    )
    for model in ("receiver", "ideal"):
        result = ba.count_improper(10**exponent * x, model=model)
        assert result.count >= -1 and len(result.carrier_offsets) == max(result.count, 0)
        assert (np.abs(result.carrier_offsets) <= 0.5).all() and (np.abs(result.circularity - 0.5) <= 0.5).all()
    frame = analyse_frame(single_precision(10**exponent * x)[0])
    assert np.isfinite(frame.filtered(np.eye(channels))).all() and np.isfinite(frame.eigenvalues).all()


@given(st.integers(2, 9), st.integers(16, 5000), st.sampled_from([0, 80]), st.integers(0, 999))
def test_moments_and_filters_equal_their_definitions(channels, samples, spread_db, seed):
    rng = np.random.default_rng(seed)
    mixing = complex_normal(rng, channels, channels) * 10 ** (-np.linspace(0, spread_db, channels) / 20)
    x = (mixing @ complex_normal(rng, channels, samples) + complex_normal(rng, channels, 1)).astype(np.complex64)
    centred = x - x.mean(axis=1, keepdims=True, dtype=complex)
    moments, covariance = frame_moments(x[None]), centred @ centred.conj().T / samples
    assert moments.values[0] == pytest.approx(np.linalg.eigvalsh(covariance)[::-1], rel=5e-3, abs=0)
    assert moments.complementary[0] == pytest.approx(centred @ centred.T / samples, abs=1e-4)
    frame, filters = analyse_frame(x), complex_normal(rng, 3, channels)
    assert np.allclose(frame.filtered(filters), filters @ (centred - frame.image[:, None] * centred.conj()), atol=1e-4)


def test_glrt_keeps_to_its_false_alarm_rate():
    frames = complex_normal(np.random.default_rng(0), 1000, 4, 512).astype(np.complex64)
    assert 0 < np.mean(BatchAnalysis(frames, DetectorSettings("glrt", 0.1)).counts > 0) < 0.2


@pytest.mark.parametrize("model", ["receiver", "ideal"])
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_an_unusable_frame_counts_minus_one(model, value):
    x = samples_of("bpsk") * (value != 0)
    x[1, 7] = value
    assert ba.count_improper(x, model=model).count == -1


def test_channel_faults_are_named_and_the_count_goes_on():
    x = samples_of("bpsk bpsk", 6)
    x[1], x[3] = 0, 2j * x[0]
    x[4] = x[4].real.clip(-2, 2) + 1j * x[4].imag.clip(-2, 2)
    x[5] += 10
    result = ba.count_improper(x)
    assert (result.health.dead, result.health.duplicated, result.health.clipping) == ((1,), (3,), (4,))
    assert result.health.dc_level_db[5] > 10 > result.health.dc_level_db[0]
    assert ba.count_improper(x[:4]).count == 2


@pytest.mark.parametrize("kinds", ["tone", "gmsk", "am", ""])
def test_steady_envelopes_and_coarse_steps_are_not_clipping(kinds):
    x = samples_of(kinds, snr_db=40)
    assert (
        ba.count_improper(x).health.describe() == ba.count_improper(np.round(6 * x / x.std())).health.describe() == ""
    )


@pytest.mark.parametrize(
    ("x", "options", "named"),
    [
        (np.ones((4, 100)), {}, "complex"),
        (np.ones((4096, 4), complex), {}, "transposed"),
        (np.ones(100, complex), {}, "shape"),
        (np.ones((65, 100), complex), {}, "64 channels"),
        (np.ones((4, 100), complex), {"pfa": 2}, "pfa"),
        (np.ones((4, 100), complex), {"method": "aic"}, "method"),
        (np.ones((4, 100), complex), {"max_rank": 0}, "max_rank"),
    ],
)
def test_bad_input_names_its_cause(x, options, named):
    with pytest.raises(ValueError, match=named):
        ba.count_improper(x, **options)


def test_flat_sources_with_close_columns_are_not_taken_for_echoes_of_one():
    trials = [scenes.drawn(["bpsk"] * 14, 3, 20, 16384)(seed) for seed in range(3)]
    assert [ba.count_improper(trial.x).count for trial in trials] == [14] * 3
