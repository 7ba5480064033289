"""What the benchmarks share: options, trials on all cores, timing and tables."""

import argparse
import multiprocessing
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

IMAGES = Path(__file__).parents[1] / "docs" / "images"

_job = None


def run_parts(description, parts, trials=None):
    """Parse the command line, and run the chosen `parts`: functions of the options."""
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--seed", type=int, default=10_000, help="of the first trial")
    if trials:
        parser.add_argument("--trials", type=int, default=trials)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        parts[name](options)


def over_trials(job, options, share=1.0):
    """`job(seed)` for that `share` of the trials, as an array. Forked workers inherit `job`, so it may be a closure."""
    global _job
    _job = job
    seeds = range(options.seed, options.seed + max(2, round(options.trials * share)))
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool() as pool:
        return np.array(pool.map(_run_job, seeds, chunksize=max(1, len(seeds) // 20)))


def _run_job(seed):
    return _job(seed)


def timed(function, *args, **kwargs):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def heading(*cells):
    """Start a Markdown table."""
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def percent(flags):
    return f"{100 * np.mean(flags):.1f}%" if len(flags) else "-"
