"""Compile the examples, and run them without a screen."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from gnuradio import blocks

ROOT = Path(__file__).parents[1]


def grcc(folder, *flowgraphs):
    """Run the compiler that belongs to this Python's GNU Radio."""
    compiler = shutil.which("grcc", path=f"{sys.base_prefix}/bin") or shutil.which("grcc")
    command = [sys.executable, compiler, "-o", folder, *flowgraphs]
    done = subprocess.run(
        command, env=os.environ | {"GRC_BLOCKS_PATH": str(ROOT / "grc")}, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)


@cache
def _compiled():
    folder = tempfile.TemporaryDirectory()
    grcc(folder.name, *ROOT.glob("examples/*.grc"))
    return folder


@cache
def qt_application():
    from PyQt5 import QtWidgets

    return QtWidgets.QApplication(["examples", "-platform", "offscreen"])


def example(name, **parameters):
    """The flowgraph of examples/`name`.grc."""
    qt_application()
    return runpy.run_path(f"{_compiled().name}/{name}.py")[name](**parameters)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the flowgraph did not get there")
        time.sleep(0.01)


def bit_errors(source, symbols, skip=2000):
    """The wrong decisions, and all decisions, among the real `symbols` of a synchronised BPSK demodulator."""
    decided = np.sign(symbols.real[skip:])
    sent = source.symbols(skip - 64, len(decided) + 128)
    return round((len(decided) - np.abs([sent[lag:][: len(decided)] @ decided for lag in range(128)]).max()) / 2), len(
        decided
    )


def demodulate_flagship(num_frames):
    """The bit errors and the bits of all three demodulators of the flagship example."""
    flowgraph, sinks = example("three_bpsk_two_antennas"), [blocks.vector_sink_c() for _ in range(3)]
    flowgraph.throttle.set_sample_rate(1e6)
    for port, sink in enumerate(sinks):
        flowgraph.connect(getattr(flowgraph, f"carrier{port}"), sink)
    symbols = num_frames * flowgraph.frame_len // flowgraph.sps
    flowgraph.start()
    try:
        wait_until(lambda: min(sink.nitems_read(0) for sink in sinks) >= symbols)
    finally:
        flowgraph.stop()
        flowgraph.wait()
    received = [np.array(sink.data()[:symbols]) for sink in sinks]
    return np.sum(
        [min(bit_errors(source, each) for each in received) for source in flowgraph.array.scene.sources],
        axis=0,
    ).tolist()
