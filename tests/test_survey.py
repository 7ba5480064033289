import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gnuradio import blindarray as ba
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.cli import main
from gnuradio.blindarray.detection.result import DetectorSettings
from gnuradio.blindarray.dsp import channeliser
from gnuradio.blindarray.dsp.fft import aligned
from gnuradio.blindarray.recordings.sigmf_writer import SigmfWriter
from gnuradio.blindarray.survey import discovery, roster
from gnuradio.blindarray.survey.activity import fit_activity
from gnuradio.blindarray.survey.functions import extract_pieces
from gnuradio.blindarray.survey.joining import join, piece_ranges
from gnuradio.blindarray.survey.surveyor import Surveyor
from gnuradio.blindarray.survey.waterfall import stacked, waterfall_of
from hypothesis import given, settings
from hypothesis import strategies as st

from .survey_scenes import BLOCK, RATE, likeness_db, matched, scene_of, sender, small_band

COLUMN = np.array([1, 1j, -1, 1])


def surveyed(x, **options):
    return ba.survey(x, sample_rate=RATE, **options)


def noise(samples=BLOCK, seed=0, **options):
    receiver = sim.random_receiver(np.random.default_rng(seed), 4, 1.0)
    return sim.Scene((), np.zeros((4, 0)), sim.Noise(**options), receiver, seed=seed).samples(samples)


def on_carrier(baseband, frequency=60e3):
    return np.outer(COLUMN, baseband * np.exp(2j * np.pi * frequency / RATE * np.arange(len(baseband))))


def assert_bursts(emitter, spans, tolerance):
    assert np.array(emitter.bursts) == pytest.approx(np.array(spans), abs=tolerance)


@given(st.integers(-100, 100), st.sampled_from([1, 2, 8]), st.floats(-0.2, 0.2))
def test_a_cut_is_the_channel_mixed_down_and_decimated(half_bins, decimation, offset):
    size, frequency = 512, 2 * half_bins / 512
    x = np.exp(2j * np.pi * (frequency + offset / decimation) * np.arange(4096)).astype(np.complex64)[None]
    spectra, zero = aligned((9, 1, size)), np.zeros(1, np.complex64)
    channeliser.transform(x, 4096, 512, zero, zero, aligned((2, *spectra.shape)), spectra)
    chosen = channeliser.cut(spectra, channeliser.even_bin(frequency, size), np.ones((1, size // decimation)))
    expected = np.exp(2j * np.pi * offset * (512 / decimation + np.arange(2048 // decimation)))
    assert np.allclose(channeliser.samples_of(chosen, size)[0], expected, atol=2e-3)


@given(st.lists(st.sampled_from([0.0, 3.0, 50.0]), min_size=6, max_size=6), st.integers(0, 20))
def test_planted_powers_of_more_columns_than_antennas_are_found(powers, seed):
    columns = sim.random_array(np.random.default_rng(seed), 4, 6)
    covariance = (columns * powers @ columns.conj().T + np.eye(4))[None]
    fit = fit_activity(covariance, np.ones((1, 4)), np.ascontiguousarray(columns.T[None]), 1e7, 0.0)
    assert fit.powers[0] == pytest.approx(powers, rel=0.05, abs=0.2)
    assert fit.largest[0] < 1.1


def test_a_band_is_described():
    scene, x = small_band()
    found = surveyed(x, frequency=1e8)
    emitters = matched(scene, found, 1e8)
    assert [e.frequency for e in found] == sorted(e.frequency for e in found)
    assert [e.bandwidth for e in emitters] == pytest.approx([12e3, 12e3, 60e3, 20e3], rel=0.15)
    assert [e.snr_db for e in emitters] == pytest.approx([30, 26, 20, 25], abs=1.5)
    assert [e.improper for e in emitters] == [False, True, False, True]
    assert [e.bursts for e in emitters[:3]] == [((0, x.shape[1]),)] * 3
    assert_bursts(emitters[3], scene.sources[3].bursts, 200)
    assert all(e.reliable for e in found) and not found.saturated
    assert [e.id for e in pickle.loads(pickle.dumps(found))] == [e.id for e in found]


@pytest.mark.parametrize("index", range(4))
def test_an_extracted_emitter_is_alone_aligned_and_as_strong_as_listed(index):
    scene, x = small_band()
    emitter = matched(scene, surveyed(x))[index]
    y, rate, decimation = ba.extract(x[:, :-3], emitter)
    assert (len(y), rate) == (-(-(x.shape[1] - 3) // decimation), RATE / decimation)
    assert 2 <= rate / emitter.bandwidth < 4
    assert likeness_db(y, scene, index, emitter.frequency, 0, decimation) > (22, 22, 21, 16)[index]
    assert np.vdot(y, y).real * decimation == pytest.approx(emitter.power * emitter.samples_on_air, rel=0.2)


def test_one_pass_extracts_all():
    scene, x = small_band()
    emitters = matched(scene, surveyed(x))
    outputs = [np.concatenate(pieces) for pieces in zip(*extract_pieces(x, emitters), strict=True)]
    for index in range(3):
        assert (
            likeness_db(outputs[index], scene, index, emitters[index].frequency, 0, x.shape[1] // len(outputs[index]))
            > 21
        )


@settings(max_examples=4)
@given(st.lists(st.integers(1, 2 * BLOCK), max_size=5))
def test_how_the_stream_is_cut_makes_no_difference(cuts):
    x = small_band()[1][:, : 2 * BLOCK + 5000]
    surveyor = Surveyor(4, sample_rate=RATE)
    updates = [update for piece in np.split(x, sorted(cuts), axis=1) for update in surveyor.feed(piece)]
    updates += surveyor.finish()
    assert [update.stop for update in updates] == [BLOCK, 2 * BLOCK, x.shape[1]]
    for ours, expected in zip(surveyor.result(), surveyed(x), strict=True):
        assert (ours.frequency, ours.bursts, ours.column.tolist()) == (
            expected.frequency,
            expected.bursts,
            expected.column.tolist(),
        )


def test_working_ahead_changes_no_update():
    x = np.tile(small_band()[1][:, :BLOCK], 6)

    def updates(more_follows):
        surveyor, found = Surveyor(4, sample_rate=RATE), []
        for piece in np.split(x, 24, axis=1):
            found += surveyor.feed(piece, more_follows=more_follows)
        return len(found), [
            (u.stop, u.bursts, u.waterfall.levels_db.tobytes(), [(e.power, e.column.tolist()) for e in u.emitters])
            for u in [*found, *surveyor.finish()]
        ]

    (num_prompt, prompt), (num_ahead, ahead) = updates(False), updates(True)
    assert (num_prompt, num_ahead, len(prompt)) == (5, 4, 6)
    assert ahead == prompt


@pytest.mark.parametrize("lengths", [(9000, 2 * BLOCK), (BLOCK, 300, 20_000, 1, 5000, BLOCK), (30_000,) * 9])
def test_gaps_leave_the_emitters_and_the_resolution_as_they_are(lengths):
    (scene, x), surveyor, start = small_band(), Surveyor(4, sample_rate=RATE), 0
    surveyor.wants_packets = True
    for length in lengths:
        list(surveyor.feed(x[:, start : start + length], start=start))
        start += length + 777
    list(surveyor.finish())
    assert matched(scene, surveyor.result())[0].bandwidth == pytest.approx(12e3, rel=0.15)


@pytest.mark.parametrize(
    "options", [{}, {"bandwidth": 0.7}, {"impulsive": True}, {"colour": np.eye(4) + 0.2 * np.ones((4, 4))}]
)
def test_noise_holds_no_emitter(options):
    assert not surveyed(noise(2 * BLOCK, **options))


def test_spurs_gain_steps_and_dropouts_are_no_emitters():
    x = noise(3 * BLOCK)
    x[1] += 3 * np.exp(1j * np.arange(x.shape[1]))
    x[:, 200_000:] *= 2
    x[:, 50_000:60_000], x[0, 9] = 0, np.nan
    assert not surveyed(x)
    assert not surveyed(0 * x[1:])


@pytest.mark.parametrize("lag", [0, 1])
def test_an_iq_image_is_no_emitter_even_if_it_varies_with_frequency(lag):
    scene = scene_of([sender("qpsk", 120e3, 30e3, 55, 1), sender("fm", -180e3, 10e3, 15, 2)])
    x = scene.samples(BLOCK)
    matched(scene, surveyed(x + 0.03 * np.array([[1], [1j], [-1], [0.5]]) * np.roll(x, lag, axis=1).conj() + 3))


def test_neighbours_40_db_apart_and_two_channels_of_one_mast():
    sources = [sender("fm", -100e3, 8e3, 52, 1), sender("bpsk", -87.5e3, 8e3, 12, 2)]
    sources += [sender("fm", 100e3, 8e3, 35, 3), sender("qpsk", 112.5e3, 8e3, 25, 4)]
    scene = scene_of(sources)
    scene = replace(scene, array=scene.array[:, [0, 1, 2, 2]])
    x = scene.samples(BLOCK)
    emitter = matched(scene, surveyed(x))[3]
    y, _, decimation = ba.extract(x, emitter)
    assert likeness_db(y, scene, 3, emitter.frequency, 0, decimation) > 22


@pytest.mark.parametrize("kind", ["wide fsk", "square pulses", "tone modulation", "on-off"])
def test_a_spectrum_with_gaps_is_one_emitter(kind):
    bits = np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], BLOCK // 512), 512)
    baseband = {
        "wide fsk": np.exp(2j * np.pi * np.cumsum(bits) * 10e3 / RATE),
        "square pulses": 5 * np.resize(np.repeat(bits[::512], 60), BLOCK),
        "tone modulation": np.exp(30j * np.sin(2 * np.pi * 1500 / RATE * np.arange(BLOCK))),
        "on-off": 1 + bits,
    }[kind]
    (emitter,) = surveyed(noise() + on_carrier(baseband))
    assert emitter.frequency == pytest.approx(60e3, abs=emitter.bandwidth / 10)


def test_an_emitter_with_echoes_is_one_and_has_its_response():
    scene = scene_of([sender("ofdm", 50e3, 200e3, 35, 1)])
    scene = replace(scene, echoes=(sim.Echo(0, 4.5, 0.5 * COLUMN),))
    (emitter,) = surveyed(scene.samples(BLOCK))
    frequencies = emitter.offset + np.linspace(-0.4, 0.4, 7) * emitter.width
    truth = scene.response(frequencies)[:, 0]
    assert np.abs((emitter.columns_at(frequencies).conj() * truth).sum(axis=0)) == pytest.approx(
        np.linalg.norm(truth, axis=0), rel=0.005
    )


def test_colliding_packets_of_more_senders_than_antennas_go_to_their_senders():
    spans = [[] for _ in range(5)]
    for k in range(10):
        spans[k % 5].append((12_000 * k + 3000, 12_000 * k + 3600))
        spans[(k + 1 + k // 5) % 5].append((12_000 * k + 3300, 12_000 * k + 3900))
    sources = [sender("gmsk", 50e3, 200e3, 18 + 2 * i, i, bursts=tuple(sorted(s))) for i, s in enumerate(spans)]
    scene = sim.Scene(tuple(sources), sim.random_array(np.random.default_rng(3), 4, 5))
    for emitter, source in zip(matched(scene, surveyed(scene.samples(BLOCK))), sources, strict=True):
        assert_bursts(emitter, source.bursts, 60)


def test_packets_of_100_microseconds_across_a_carrier_and_under_a_wide_signal():
    rate, packets = 2.4e6, tuple((start, start + 240) for start in range(9000, BLOCK, 20_011))
    later = tuple((start + 5000, stop + 6000) for start, stop in packets[:-1])
    sources = [sender("qpsk", -150e3, 150e3, 20, 1, bursts=packets), sender("fm", -140e3, 3e3, 35, 2)]
    sources += [sender("qpsk", 150e3, 100e3, 20, 3), sender("gmsk", 160e3, 60e3, 25, 4, bursts=later)]
    scene = scene_of(sources)
    found = ba.survey(scene.samples(BLOCK), sample_rate=rate)
    emitters = matched(scene, [replace(e, frequency=e.offset * RATE) for e in found])
    assert_bursts(emitters[0], packets, 40)
    assert_bursts(emitters[3], later, 80)


def test_known_emitters_are_not_identified_again_and_what_changes_is_noticed(monkeypatch):
    calls, identify = [], discovery.identify_cut_out
    monkeypatch.setattr(discovery, "identify_cut_out", lambda *given: calls.append(1) or identify(*given))
    slots = {"bursts": ((5000, 25_000),), "period": 50_000}
    sources = [sender("fm", 100e3, 10e3, 30, 1, stop=4.3 * BLOCK), sender("fsk4", -50e3, 8e3, 25, 2, **slots)]
    sources += [sender("qpsk", -200e3, 30e3, 30, 3), sender("bpsk", -200e3, 30e3, 20, 4, start=3.5 * BLOCK)]
    scene, states = scene_of(sources), []
    found = surveyed(scene.samples(6 * BLOCK), on_update=lambda update: states.append((len(calls), len(update))))
    emitters = matched(scene, found)
    assert states[:3] == [(3, 3)] * 3 and states[3][1] == 4
    assert [e.active for e in emitters] == [False, True, True, True]
    for emitter, source in zip(emitters, sources, strict=True):
        assert_bursts(emitter, source.spans(0, 6 * BLOCK), 400)


@pytest.mark.parametrize(
    "jammer",
    [sim.Source("tone", 0.03, power_db=46), sender("gaussian", 20e3, 240e3, 42, 2, bursts=((999, 2999),), period=8000)],
)
def test_a_link_beside_a_jammer_on_two_antennas(jammer):
    array = np.array([[1, 1], [1j, -0.7]])
    found = surveyed(sim.Scene((sender("qpsk", 6e3, 180e3, 20, 1), jammer), array).samples(BLOCK // 2))
    assert sorted(abs(e.column.conj() @ array / np.linalg.norm(array, axis=0)).argmax() for e in found) == [0, 1]


def test_a_watched_channel_still_shows_a_short_burst_in_a_pause():
    spans = sorted(
        [(start, start + 30_000) for start in range(5000, 4 * BLOCK - 30_000, 50_000)] + [(342_000, 342_300)]
    )
    scene = scene_of([sender("qpsk", 50e3, 100e3, 25, 1, bursts=tuple(spans))])
    (emitter,) = surveyed(scene.samples(4 * BLOCK))
    assert_bursts(emitter, spans, 150)


@pytest.mark.parametrize("seed", range(3))
def test_a_fading_column_keeps_its_id(seed):
    rng, times = np.random.default_rng(seed), np.arange(4 * BLOCK) / RATE
    paths = sim.random_array(rng, 4, 5) * [1, 0.5, 0.5, 0.4, 0.3]
    columns = paths @ np.exp(2j * np.pi * np.outer(14.4 * np.cos(rng.uniform(0, np.pi, 5)), times))
    sent = sender("fm", 80e3, 12e3, 25, seed).samples(0, len(times))
    x = columns * sent + sim.Noise().samples(4, seed, 0, len(times))
    (emitter,) = surveyed(x)
    assert (emitter.id, emitter.bursts) == (0, ((0, len(times)),))
    assert emitter.trail.shape[1] > 8
    assert abs((emitter.column.conj() * columns[:, -1]).sum()) > 0.98 * np.linalg.norm(columns[:, -1])


def test_a_crowded_band_and_the_limit(monkeypatch):
    sources = [sender(("qpsk", "fm")[i % 2], 12.5e3 * (i - 19.5), 8e3, 15 + i % 7 * 4, i) for i in range(40)]
    scene = scene_of(sources)
    x = scene.samples(BLOCK // 2)
    found = surveyed(x)
    matched(scene, found)
    monkeypatch.setattr(roster, "MAX_EMITTERS", 10)
    limited = surveyed(x)
    assert (found.saturated, limited.saturated, len(limited)) == (False, True, 10)


def test_a_channel_and_the_detectors_settings():
    scene, x = small_band()
    pair = surveyed(x[:, :BLOCK], frequency=1e6, channel=(1.1e6, 25e3), detector=DetectorSettings("glrt", 1e-4))
    pair = matched(replace(scene, sources=scene.sources[:2], array=scene.array[:, :2]), pair, 1e6)
    assert [e.improper for e in pair] == [False, True]


def test_a_sweep_gives_one_list(scratch):
    writer, stations = SigmfWriter("sweep", 4), {100.0e6: "qpsk", 100.2e6: "bpsk", 100.6e6: "fm"}
    array = sim.random_array(np.random.default_rng(0), 4, 3)
    for step, tuning in enumerate((100.1e6, 100.4e6, 100.1e6)):
        heard = [i for i, frequency in enumerate(stations) if abs(frequency - tuning) < 250e3]
        sources = [sender(list(stations.values())[i], list(stations)[i] - tuning, 20e3, 25, i) for i in heard]
        phases = np.exp(2j * np.pi * np.random.default_rng(step).random((4, 1)))
        writer.note({"rx_rate": RATE, "rx_freq": tuning})
        writer.write(sim.Scene(tuple(sources), phases * array[:, heard], seed=step).samples(BLOCK))
    writer.close()
    recording = ba.open_recording("sweep.sigmf-meta")
    found = ba.survey(recording)
    assert [e.frequency for e in found] == pytest.approx(list(stations), abs=1e3)
    assert [[visit.num_retunes for visit in e.visits()] for e in found] == [[0, 2], [0, 1, 2], [1]]
    y = np.abs(ba.extract(recording, found[0]).samples.reshape(3, 4, -1)[:, 1:3]) ** 2
    assert y.mean(axis=(1, 2)) / found[0].power == pytest.approx([1, 0, 1], abs=0.1)
    halves = join(ba.survey(recording, start=start, stop=stop) for start, stop in ((0, 2 * BLOCK), (BLOCK, None)))
    assert [(e.id, len(e.visits())) for e in halves] == [(e.id, len(e.visits())) for e in found]


def test_pieces_join_into_the_emitters_of_one_run():
    scene, _ = small_band()
    x = scene.samples(6 * BLOCK)
    whole, ranges = surveyed(x), piece_ranges(x.shape[1], RATE, 2 * BLOCK)
    joined = join([surveyed(x, start=start, stop=stop) for start, stop in reversed(ranges)])
    assert len(ranges) > 1 and (joined.start, joined.stop) == (0, x.shape[1])
    for ours, expected in zip(matched(scene, joined), matched(scene, whole), strict=True):
        assert ours.id == expected.id and ours.snr_db == pytest.approx(expected.snr_db, abs=0.5)
        assert_bursts(ours, expected.bursts, 100)
    assert np.array_equal(joined.waterfall.spans, whole.waterfall.spans)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(4, 64))
def test_a_waterfall_stays_bounded_and_keeps_its_peaks(parts, most):
    rng, start, waterfalls = np.random.default_rng(0), 0, []
    for rows in parts:
        waterfalls.append(waterfall_of(rng.random((rows, 512), np.float32), start + 100 * np.arange(rows + 1), 0, 1))
        start += 100 * rows
    whole = stacked(waterfalls, most)
    assert len(whole) <= most and (whole.spans[0, 0], whole.spans[-1, 1]) == (0, start)
    assert np.array_equal(whole.levels_db.max(axis=0), np.vstack([w.levels_db for w in waterfalls]).max(axis=0))


@pytest.mark.parametrize("samples", [256, 3000])
def test_a_short_input_a_dead_channel_and_any_scale(samples):
    x = sim.random_scene("qpsk", 4, 30, carriers=[0.2], bandwidths=[0.1]).samples(samples)
    x[2] = 0
    for scale in (1e-9, 1e9):
        (emitter,) = ba.survey(x * scale)
        assert emitter.frequency == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (np.ones((4, 999)), {}, "complex baseband"),
        (np.ones((999, 4), complex), {}, "transposed"),
        (np.ones((4, 999), complex), {"sample_rate": -1}, "sample_rate"),
        (np.ones((4, 999), complex), {"channel": (0.1, 0)}, "bandwidth"),
        (np.ones((4, 999), complex), {"start": 1000}, "start"),
    ],
)
def test_bad_input_is_named(x, options, cause):
    with pytest.raises(ValueError, match=cause):
        ba.survey(x, **options)


def test_the_demo_ends_with_a_survey(capsys):
    assert main(["demo"]) == 0
    assert "16 emitters (truth: 16)" in capsys.readouterr().out


def test_the_manuals_example_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/survey.md").read_text(), re.DOTALL)
    exec(code, {})
    assert len(capsys.readouterr().out.splitlines()) == 16


@pytest.mark.parametrize(
    "fault",
    [lambda x: np.roll(x, 200), np.conj, lambda x: x * np.exp(2j * np.pi * 1e-3 * np.arange(len(x)))],
    ids=["late", "mirrored", "unlocked"],
)
def test_no_emitter_is_reliable_under_a_fault_of_the_receiver(fault):
    x = small_band()[1][:, :BLOCK].copy()
    assert not any(ba.Doubt.RECEIVER_FAULT in emitter.doubts for emitter in surveyed(x))
    x[2] = fault(x[2])
    emitters = surveyed(x)
    assert len(emitters) and all(ba.Doubt.RECEIVER_FAULT in emitter.doubts for emitter in emitters)


@pytest.mark.parametrize("offset", [1, 10, 300])
def test_radios_a_few_hertz_apart_leave_no_emitter_reliable(offset):
    x = small_band()[1].copy()
    x[2:] *= np.exp(2j * np.pi * offset / RATE * np.arange(x.shape[1]))
    emitters = surveyed(x)
    assert len(emitters) and not any(emitter.reliable for emitter in emitters)


def test_emitters_that_turn_each_their_own_way_are_no_fault_of_the_receiver():
    seconds, x = np.arange(2 * BLOCK) / RATE, noise(2 * BLOCK)
    for seed, (frequency, turns) in enumerate([(100e3, [0, 1, 2, 1]), (-150e3, [0, -2, -1, 1])]):
        sent = sender("qpsk", frequency, 30e3, 25, seed).samples(0, 2 * BLOCK)
        x = x + np.exp(2j * np.pi * np.outer(turns, seconds)) * sent
    assert [emitter.reliable for emitter in surveyed(x)] == [True, True]
