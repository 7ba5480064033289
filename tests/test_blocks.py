import time
from dataclasses import replace

import numpy as np
import pmt
import pytest
from gnuradio import blindarray as ba
from gnuradio import blocks, gr
from gnuradio.blindarray import simulation as sim
from gnuradio.blindarray.geometry import locator

from benchmarks.compiled import wait_until
from benchmarks.separation import sinr_db

from .rig import Rig, data_of, samples_of, tags_of

N = 2048
START = {"rx_time": (5, 0.0), "rx_rate": 1e6, "rx_freq": 1e8}


def detected(x, frame_len=N, marks=None, **options):
    rig, detector = Rig(), ba.improper_detector(len(x), frame_len, **options)
    counts, inbox = (
        rig.connect(rig.frames(x, frame_len, marks), detector, blocks.vector_sink_i()),
        rig.inbox(detector, "detection"),
    )
    rig.run()
    return counts.data(), inbox.fields()


def identified(x, frame_len=N, marks=None, **options):
    rig, identifier = Rig(), ba.ggf_identify(len(x), frame_len, **options)
    inbox = rig.inbox(rig.connect(rig.frames(x, frame_len, marks), identifier), "mixing")
    rig.run()
    return inbox


def switched(kinds, spans, channels=4, **options):
    """A scene whose sources are on for `spans` of frames."""
    scene = sim.random_scene(kinds, channels, 20, **options)
    return replace(
        scene,
        sources=tuple(replace(s, start=a * N, stop=b * N) for s, (a, b) in zip(scene.sources, spans, strict=True)),
    )


def test_the_stream_is_per_frame_and_messages_wait_for_a_change_to_hold():
    scene = switched("bpsk bpsk bpsk", [(0, 20), (3, 4), (8, 20)])
    counts, messages = detected(scene.samples(12 * N), marks={0: START})
    assert counts == [1, 1, 1, 2, 1, 1, 1, 1, 2, 2, 2, 2]
    assert [(m["count"], m["sample_offset"]) for m in messages] == [(1, 0), (2, 10 * N)]
    assert messages[0]["carrier_offsets"] == pytest.approx([scene.sources[0].carrier * 1e6], abs=50)


def test_the_circularity_port():
    x, rig, detector = samples_of("bpsk gmsk", samples=N), Rig(), ba.improper_detector(4, N)
    rig.connect(rig.frames(x, N), detector, blocks.null_sink(gr.sizeof_int))
    sink = rig.connect((detector, 1), blocks.vector_sink_f(4))
    rig.run()
    assert sink.data() == pytest.approx([*ba.count_improper(x).circularity, 0, 0])


def test_bad_frames_give_defined_results_and_the_flowgraph_goes_on():
    x = samples_of("bpsk bpsk", samples=7 * N)
    x[:, N : 2 * N], x[0, 2 * N], x[1, 3 * N], x[2, 4 * N : 5 * N] = 0, np.nan, np.inf, 0
    x[3, 5 * N : 6 * N] = x[0, 5 * N : 6 * N]
    counts, messages = detected(x, hold=1)
    assert counts == [2, -1, -1, -1, 2, 2, 2]
    assert [m["health"] for m in messages[-3:]] == ["dead: channel 2", "duplicated: channel 3", ""]
    results = identified(x).results()
    assert [r.num_sources for r in results] == [2, 0, 2, 2, 2] and not results[1].reliable


def test_the_mixing_message():
    scene = sim.random_scene("bpsk qpsk gmsk qam16", 3, 20)
    inbox = identified(scene.samples(3 * 8192), 8192, {0: START})
    fields, matrix = pmt.to_python(inbox.raw()[-1])
    expected = {
        "num_channels": 3,
        "num_sources": 4,
        "sample_offset": 16384,
        "num_samples": 8192,
        "method": "auto",
        "reliable": True,
    }
    assert fields.items() >= (expected | {"rx_time": (5, 0.016384), "rx_freq": 1e8}).items()
    assert np.array_equal(matrix.reshape(3, 4), inbox.results()[-1].mixing)
    assert sim.mixing_error(scene.mixing, matrix.reshape(3, 4)) < 0.03


def test_silence_is_said_once():
    assert [m["num_sources"] for m in identified(switched("qpsk", [(2, 4)]).samples(9 * N)).fields()] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("live", [False, True])
def test_the_last_estimate_of_a_file_always_arrives(live):
    for _ in range(5):
        messages = identified(samples_of("bpsk", samples=11 * N), publish_interval=4, live=live).fields()
        assert messages[-1]["sample_offset"] == 10 * N and len(messages) <= 4


def test_the_count_may_come_from_the_detector():
    rig, identifier = Rig(), ba.ggf_identify(4, N, "input", "ggf-tals")
    frames = rig.frames(switched("bpsk bpsk", [(0, 9), (2, 9)]).samples(4 * N), N)
    rig.connect(frames, ba.improper_detector(4, N), (identifier, 1))
    inbox = rig.inbox(rig.connect(frames, identifier), "mixing")
    rig.run()
    assert [result.num_sources for result in inbox.results()] == [1, 1, 2, 2]


def test_a_retune_starts_afresh():
    scene = sim.random_scene("bpsk qpsk", 4, 20)
    x, phases = scene.samples(12 * N), np.exp(1j * np.arange(4) / 5)[:, None]
    x[:, 10 * N :] *= phases
    results = identified(x, marks={0: {"rx_freq": 1e8}, 10 * N: {"rx_freq": 2e8}}).results()
    assert (
        results[10].source_ids.tolist() == [2, 3] and sim.mixing_error(phases * scene.mixing, results[10].mixing) < 0.03
    )


@pytest.mark.parametrize(("channels", "frame_len"), [(2, 64), (64, 64), (64, 4096), (2, 2**20), (3, 1001)])
def test_sizes_up_to_the_limits(channels, frame_len):
    x = samples_of("bpsk", channels, frame_len, 20)
    assert detected(x, frame_len)[0] == [1] and identified(x, frame_len).results()[0].num_sources == 1


@pytest.mark.parametrize(("make", "step"), [(ba.improper_detector, "_count"), (ba.ggf_identify, "_follow")])
def test_a_live_block_skips_what_it_cannot_keep_up_with(make, step, monkeypatch):
    usual = getattr(make, step)
    monkeypatch.setattr(make, step, lambda *args: time.sleep(0.3) or usual(*args))
    rig, block = Rig(), make(4, N, live=True)
    rig.connect(rig.feed(samples_of("bpsk", samples=8 * N), ba.vectorize(4, N), repeat=True), block)
    inbox = rig.inbox(block, "mixing" if make is ba.ggf_identify else "detection")
    rig.top.start()
    wait_until(lambda: block.nitems_read(0) > 5000 and len(inbox))
    rig.top.stop()
    rig.top.wait()
    assert block.num_skipped > 2500 and block.error is None


@pytest.mark.parametrize("live", [False, True])
def test_an_exception_ends_the_flowgraph_and_is_kept(live, monkeypatch):
    monkeypatch.setattr(ba.ggf_identify, "_follow", lambda *_: 1 / 0)
    rig, block = Rig(), ba.ggf_identify(4, N, live=live)
    rig.inbox(rig.connect(rig.feed(samples_of("bpsk"), ba.vectorize(4, N), repeat=True), block), "mixing")
    rig.top.run()
    assert isinstance(block.error, ZeroDivisionError)


def test_messages_go_on_after_a_lock():
    rig, block = Rig(), ba.ggf_identify(2, N)
    inbox = rig.inbox(
        rig.connect(rig.feed(samples_of("bpsk", 2, 8 * N), ba.vectorize(2, N), repeat=True), block), "mixing"
    )
    rig.top.start()
    wait_until(lambda: len(inbox))
    rig.top.lock()
    rig.top.unlock()
    before = len(inbox)
    wait_until(lambda: len(inbox) > before + 40)
    rig.top.stop()
    rig.top.wait()
    assert np.diff([m["sample_offset"] for m in inbox.fields()]).tolist() == [N] * (len(inbox) - 1)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (ba.vectorize, {"settling_time": -1}),
        (ba.improper_detector, {"model": "real"}),
        (ba.improper_detector, {"hold": 0}),
        (ba.improper_detector, {"live": "False"}),
        (ba.ggf_identify, {"num_sources": "many"}),
        (ba.ggf_identify, {"num_sources": 2.5}),
        (ba.ggf_identify, {"memory": 0}),
        (ba.ggf_identify, {"publish_interval": 0}),
        (ba.separate, {"num_outputs": 17}),
        (ba.array_simulator, {"snr_db": np.nan}),
        (ba.array_simulator, {"carriers": [0.1]}),
    ],
)
def test_bad_parameters_are_named_by_the_constructor(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(4, **options)


def separated(scene, num_frames, outputs):
    rig, channels = Rig(), len(scene.array)
    source, block = (
        ba.array_simulator(scene=scene, num_samples=num_frames * N),
        ba.separate(channels, N, outputs),
    )
    rig.connect(rig.fan(source, ba.vectorize(channels, N), channels), ba.ggf_identify(channels, N), block)
    sinks, inbox = rig.collect(block, outputs), rig.inbox(block, "separation")
    rig.run()
    return sinks, inbox.fields()


def test_a_source_keeps_its_port_gain_and_phase_and_idle_ports_give_zeros():
    scene = switched("qpsk bpsk gmsk", [(0, 10), (4, 30), (20, 30)])
    sinks, reports = separated(scene, 30, 4)
    outputs, sent = data_of(sinks), scene.signals(30 * N)
    for port, (first, last) in enumerate([(0, 10), (4, 30), (20, 30)]):
        assert sinr_db(sent[[port], first * N : last * N], outputs[[port], first * N : last * N])[0] > 20
    assert not (outputs[0, 12 * N :].any() or outputs[1, : 4 * N].any() or outputs[3].any())
    assert reports[-1]["source_ids"].tolist() == [-1, 1, 2, -1] and reports[-1]["sinr_db"][1] > 20
    assert tags_of(sinks[1])[0]["rx_rate"] == 1e6


def test_separation_is_repeatable_bit_for_bit():
    scene = sim.random_scene("bpsk qpsk", 3, 15, faults=True)
    assert np.array_equal(*(data_of(separated(scene, 100, 2)[0]) for _ in range(2)))


def located(x, finder, marks=None):
    rig = Rig()
    rig.top.msg_connect(rig.connect(rig.frames(x, N, marks), ba.ggf_identify(len(x), N)), "mixing", finder, "mixing")
    inbox = rig.inbox(finder, "bearings")
    rig.run()
    return inbox.fields()


def test_calibrate_save_load_and_go_stale(tmp_path):
    array, path = ba.circular_array(4, 0.3), tmp_path / "calibration.json"
    scene = switched("qpsk bpsk", [(0, 4), (4, 9)], bearings=[30, 200], geometry=array, faults=True)
    x, marks = scene.samples(9 * N), {0: {"rx_freq": 1e8}, 7 * N: {"rx_freq": 2e8}, 8 * N: {"rx_freq": 1e8}}
    assert located(x, ba.direction_finder(array))[0]["bearing_reasons"] == [locator.NOT_CALIBRATED]
    located(
        x[:, : 4 * N],
        ba.direction_finder(array, reference_bearing=30, calibrating=True, save_to=path),
        {0: marks[0]},
    )
    messages = located(x, ba.direction_finder(array, load_from=path), marks)
    assert messages[6]["bearings"] == pytest.approx([200], abs=1)
    assert [m["bearing_reasons"] for m in messages[6:]] == [[""], [locator.OTHER_FREQUENCY], [locator.STALE]]


def test_the_direction_finder_outlives_messages_that_it_cannot_use():
    finder = ba.direction_finder(ba.circular_array(4, 0.3), phase_matched=True)
    for message in (pmt.intern("hello"), pmt.PMT_NIL, identified(samples_of("bpsk", 3, N)).raw()[0]):
        finder.to_basic_block()._post(pmt.intern("mixing"), message)
    assert len(located(samples_of("bpsk", samples=2 * N), finder)) == 2 and finder.error is None
