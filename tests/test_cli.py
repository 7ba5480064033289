import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pmt
import pytest
import sigmf
from gnuradio import blindarray as ba
from gnuradio import blocks
from gnuradio.blindarray.cli import main

from benchmarks.compiled import ROOT
from benchmarks.separation import sinr_db

from .rig import Rig, samples_of

COMMAND = [sys.executable, "-m", "gnuradio.blindarray"]


@pytest.fixture
def run(capsys, scratch):
    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_demo(run):
    printed = run("demo")
    assert "4 in 24 frames (truth: 4)" in printed and "(reliable)" in printed


def test_simulate_writes_its_truth_and_analyze_finds_it(run):
    run("simulate a --sources bpsk,qpsk --samples 40960 --rate 2e6")
    truth = sigmf.fromfile("a.sigmf-meta").get_global_field("blindarray:truth")
    lines = [json.loads(line) for line in run("analyze a.sigmf-meta --json").splitlines()]
    assert [(line["num_improper"], line["num_sources"]) for line in lines] == [(1, 2)] * 10
    assert ba.simulation.mixing_error(*(np.array(each["mixing"]) @ [1, 1j] for each in (truth, lines[-1]))) < 0.01
    assert set(map(type, lines[0]["carrier_offsets"])) == {float, type(None)}
    assert f"improper  {truth['carrier_offsets'][0] / 1e3:+.2f} kHz" in run("analyze a")
    assert "exists" in run("simulate a", status=1)


def test_a_replay_repeats_itself_and_agrees_with_analyze(run):
    marks = {
        0: {"rx_time": (7, 0.5), "rx_rate": 1e5, "rx_freq": 1e8},
        150_000: {"rx_time": (20, 0.0)},
        300_000: {"rx_freq": 2e8},
    }
    rig = Rig()
    rig.feed(samples_of("bpsk qpsk gmsk", 4, 400_000, faults=True), ba.recording_sink("a", 4), marks)
    rig.run()

    def replay():
        rig, identifier = Rig(), ba.ggf_identify(4)
        frames = rig.fan(ba.recording_source("a"), ba.vectorize(4), 4)
        counts = rig.connect(frames, ba.improper_detector(4), blocks.vector_sink_i())
        inbox = rig.inbox(rig.connect(frames, identifier), "mixing")
        rig.run()
        return counts.data(), inbox

    (counts, inbox), (_, again) = replay(), replay()
    assert list(map(pmt.serialize_str, inbox.raw())) == list(map(pmt.serialize_str, again.raw()))
    lines = [json.loads(line) for line in run("analyze a --json").splitlines()]
    assert [line["num_improper"] for line in lines] == counts
    for line, fields, result in zip(lines, inbox.fields(), inbox.results(), strict=True):
        assert np.array_equal((np.array(line["mixing"]) @ [1, 1j]).astype(np.complex64), result.mixing)
        assert (line["sample_offset"], line["rx_freq"]) == (fields["sample_offset"], fields["rx_freq"])
        assert line["rx_time"] == pytest.approx(fields["rx_time"], abs=1e-9)


def test_plot_annotations_and_separated_sources(run):
    run("simulate $\\x$ --sources bpsk,qpsk --samples 32768")
    before = Path("$\\x$.sigmf-meta").read_bytes()
    run("analyze $\\x$ --plot p.png --annotate notes --separate out")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG") and Path("$\\x$.sigmf-meta").read_bytes() == before
    notes = sigmf.fromfile("notes.sigmf-meta")
    notes.validate()
    assert [(a["core:sample_start"], a["core:sample_count"]) for a in notes.get_annotations()] == [(0, 32768)] * 2
    sources = np.array([sigmf.fromfile(path).read_samples() for path in Path("out").glob("*.sigmf-meta")])
    assert (sinr_db(ba.simulation.random_scene("bpsk qpsk", 4, 20).signals(32768), sources)[0] > 20).all()
    for outputs in ("--annotate notes", "--annotate $\\x$", "--separate out"):
        assert "exists" in run(f"analyze $\\x$ {outputs}", status=1)


def test_a_short_array_file_is_one_frame_and_gets_metadata_alone(run):
    np.save("a.npy", samples_of("bpsk", samples=3000))
    assert "1 in 1 frame\n" in run("analyze a.npy --annotate notes")
    assert json.loads(Path("notes.sigmf-meta").read_text())["global"]["core:metadata_only"]


def test_bearings_from_a_saved_calibration(run):
    run("simulate known --sources qpsk --samples 8192 --circular 0.3 --bearings 10")
    run("simulate unknown --sources bpsk,qpsk --samples 8192 --circular 0.3 --bearings 100,250")
    for name in ("known", "unknown"):
        np.save(f"{name}.npy", ba.open_recording(name).read() * np.exp(2j * np.arange(4))[:, None])
    run("analyze known.npy --circular 0.3 --calibrate-at 10 --save-calibration c.json")
    line = json.loads(run("analyze unknown.npy --circular 0.3 --calibration c.json --json").splitlines()[-1])
    assert sorted(line["bearings"]) == pytest.approx([100, 250], abs=1) and all(line["bearing_reliable"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.npy", "missing.npy: no such file"),
        ("a.npy --frame-len 8192", "--frame-len"),
        ("a.npy --circular 0.3", "phases"),
        ("a.npy --matched", "array"),
        ("a.npy --matched --linear 0.1 --metres", "frequency"),
        ("a.npy --plot a.npy", "image"),
        ("a.npy --plot nowhere/a.png", "no such folder"),
    ],
)
def test_bad_input_gets_one_line(run, options, cause):
    np.save("a.npy", samples_of("bpsk"))
    complaint = run(f"analyze {options}", status=1)
    assert cause in complaint and complaint.count("\n") == 1


def test_ctrl_c_leaves_valid_output(scratch):
    np.save("a.npy", np.tile(samples_of("bpsk"), 500))
    with subprocess.Popen(
        [*COMMAND, "analyze", "a.npy", "--json", "--annotate", "notes"], stdout=subprocess.PIPE
    ) as process:
        lines = [process.stdout.readline()]
        process.send_signal(signal.SIGINT)
        lines += process.stdout.readlines()
    assert process.returncode == 130 and [json.loads(line)["num_sources"] for line in lines] == [1] * len(lines)
    assert (
        json.loads(Path("notes.sigmf-meta").read_text())["annotations"][0]["core:sample_count"]
        == 4096 * len(lines)
        < 4096 * 500
    )


def test_doctor_names_the_remedy_and_is_then_content(run, capsys, monkeypatch):
    monkeypatch.setattr("gnuradio.grc.core.Config.Config.block_paths", [])
    assert main(["doctor"]) == 1 and "remedy: export GRC_BLOCKS_PATH=" in capsys.readouterr().out
    monkeypatch.setattr("gnuradio.grc.core.Config.Config.block_paths", [ROOT / "grc"])
    assert "FAULT" not in run("doctor")


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from gnuradio.blindarray.cli import parser; parser()", {"numpy"}),
        (
            "from gnuradio.blindarray import identify, unmix, bearings, open_recording, simulation",
            {"pmt", "gnuradio.gr", "PyQt5"},
        ),
        ("from gnuradio.blindarray import *", {"PyQt5"}),
    ],
)
def test_imports_take_only_what_they_need(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
