"""Long runs: live flowgraphs paced in real time, and a very large recording."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gnuradio import blindarray as ba
from gnuradio import blocks, gr
from gnuradio.blindarray.recordings.sigmf_writer import SigmfWriter

from .common import heading, percent, row, run_parts

LIVE_SECONDS = float(os.environ.get("LIVE_SECONDS", 600))
RECORDING_BYTES = float(os.environ.get("RECORDING_BYTES", 1e10))
PACKET = 4096  # samples that the paced source delivers at a time, as a radio does
FRAME_LEN = 4096


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def scene_samples(channels, seed):
    return ba.simulation.random_scene("bpsk qpsk gmsk", channels, 15, faults=True, seed=seed).samples(2**20)


def live(options):
    """The source is held up only if the buffer between it and vectorize fills, so that is watched."""
    heading(
        "Stream",
        "Seconds",
        "Fullest input buffer",
        "Source's longest lag (ms)",
        "Memory after 10% and at the end (MB)",
        "Skipped by the detector",
        "Skipped by ggf_identify",
        "Counts right",
    )
    for channels, rate in ((5, 2.4e6), (4, 10e6)):
        flowgraph, frames, counts = gr.top_block(), ba.vectorize(channels, FRAME_LEN), blocks.probe_signal_i()
        detector, identifier = (
            make(channels, FRAME_LEN, live=True) for make in (ba.improper_detector, ba.ggf_identify)
        )
        finder = ba.direction_finder(ba.circular_array(channels, 0.3), phase_matched=True)
        paced = [blocks.throttle(gr.sizeof_gr_complex, rate) for _ in range(channels)]
        for channel, samples in enumerate(scene_samples(channels, options.seed)):
            paced[channel].set_max_noutput_items(PACKET)
            flowgraph.connect(blocks.vector_source_c(samples, True), paced[channel], (frames, channel))
        flowgraph.connect(frames, detector, counts)
        flowgraph.connect(frames, identifier)
        flowgraph.msg_connect(identifier, "mixing", finder, "mixing")
        flowgraph.start()
        start, backlog, lag, memory, right = time.monotonic(), 0, 0, None, [0, 0]
        while (elapsed := time.monotonic() - start) < LIVE_SECONDS:
            written = paced[0].nitems_written(0)
            backlog, lag = max(backlog, written - frames.nitems_read(0)), max(lag, elapsed - written / rate)
            memory = memory or (elapsed > LIVE_SECONDS / 10 and resident_megabytes())
            right[counts.level() == 2] += 1
            time.sleep(0.005)
        memory, total = f"{memory:.0f}, {resident_megabytes():.0f}", frames.nitems_written(0)
        capacity = 2 / frames.relative_rate()
        flowgraph.stop()
        flowgraph.wait()
        skipped = (percent([block.num_skipped / total]) for block in (detector, identifier))
        row(
            f"{channels} × {rate / 1e6:g} MS/s",
            round(elapsed),
            percent([backlog / capacity]),
            1e3 * lag,
            memory,
            *skipped,
            percent([right[1] / sum(right)]),
        )


def large_recording(options):
    with tempfile.TemporaryDirectory() as folder:
        writer, samples = SigmfWriter(f"{folder}/large", 4), scene_samples(4, options.seed)
        writer.note({"rx_rate": 1e6})
        for _ in range(int(np.ceil(RECORDING_BYTES / samples.nbytes))):
            writer.write(samples)
        outputs = "--plot", f"{folder}/plot.png", "--annotate", f"{folder}/notes"
        start = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "gnuradio.blindarray", "analyze", writer.meta_path, *outputs])
        peak = 0
        while process.poll() is None:  # the resource usage of a child would include this process's own peak
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) * 1024 if found else peak
            time.sleep(0.05)
        heading("Size (GB)", "Exit status", "Seconds", "Peak memory (MB)")
        row(
            writer.data_path.stat().st_size / 1e9,
            process.returncode,
            round(time.monotonic() - start),
            round(peak / 1e6),
        )


if __name__ == "__main__":
    run_parts(__doc__, (live, large_recording))
