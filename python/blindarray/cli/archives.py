"""`analyze --workers` and `--scheduler`: overlapping pieces of a recording on dask.distributed."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import lru_cache
from itertools import islice
from secrets import token_hex
from threading import get_ident
from typing import Any

import dask
import numpy as np
from distributed import Client, KilledWorker, LocalCluster
from distributed import TimeoutError as StillRunning

from .. import __version__
from ..recordings.recording import Recording, RecordingError
from ..stream.reports import Fields
from ..survey.joining import piece_ranges
from . import local_worker, tell
from .inputs import Input, Search
from .locating import Station
from .pieces import Findings, survey_piece

_LONGEST_PIECE = 2**25  # samples; learning the band afresh costs as much as following it for 2**23
_MOST_PIECES = 256
_PIECES_AHEAD = 4  # for each thread; results wait on the workers until those before them are joined
_CONNECT_TIMEOUT = 10  # seconds
_POLL = 0.5  # seconds
_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG: dict[str, object] = {
    # Dask listens for HTTP even without a dashboard, so give it nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's value has every large array mapped afresh, which costs more than the survey does.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def survey_in_pieces(
    client: Client,
    source: Input,
    recording: Recording,
    search: Search,
    station: Station | None,
    on_bearings: Callable[[Fields], None],
    on_progress: Callable[[int], bool],
) -> Findings | None:
    """As `survey_piece` on the whole `recording`; None if it is ended before the first piece is done.

    The pieces depend only on the recording, so any number of workers finds the same emitters.
    """
    length = recording.num_samples
    run = token_hex(8)
    futures = (
        client.submit(
            _work, run, __version__, source.absolute(), length, search, station, span, pure=False, priority=-k
        )
        for k, span in enumerate(_spans(recording))
    )
    if not client.nthreads():
        tell("the scheduler has no workers yet; waiting for one")
    running, so_far = deque[Any](), None
    while True:
        running.extend(islice(futures, max(_PIECES_AHEAD * max(sum(client.nthreads().values()), 1) - len(running), 0)))
        done = so_far.survey.stop if so_far else 0
        if on_progress(done) or not running:
            return so_far
        try:
            piece, messages = running[0].result(_POLL)
        except StillRunning:
            continue
        except KilledWorker:
            raise OSError(f"worker after worker died on the piece after sample {done}; is memory short?") from None
        running.popleft()
        if piece.survey.stop == piece.survey.start:  # it holds no usable sample
            continue
        so_far = so_far.joined(piece) if so_far else piece
        ids = so_far.survey.renumbering[-1] if so_far is not piece else {}
        for message in messages:
            if message["sample_offset"] >= done:
                own = message["source_ids"].tolist()
                on_bearings(message | {"source_ids": np.array([ids.get(k, -1 if ids else k) for k in own], int)})


def _spans(recording: Recording) -> list[tuple[int, int]]:
    """A power of two of about equal pieces, which the usual numbers of workers share evenly."""
    length = recording.num_samples
    count = min(2 ** max(math.ceil(math.log2(length / _LONGEST_PIECE)), 1), _MOST_PIECES)
    spans = piece_ranges(length, recording.sample_rate, length // count)[:count]
    return [*spans[:-1], (spans[-1][0], length)]


@contextmanager
def cluster_client(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    """A client of the `scheduler`, or of a cluster of so many `workers` that lasts as long as the block."""
    with ExitStack() as stack:
        if workers:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            scheduler = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host=_LOOPBACK,
                    security=True,  # a key for this run, or the machine's other users could run code as this one
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                    memory_limit=0,
                    preload=local_worker.__name__,
                    silence_logs=logging.CRITICAL,
                )
            )
        client = stack.enter_context(Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False))
        try:
            yield client
        except CancelledError:
            raise OSError("the connection to the scheduler was lost") from None


def _work(
    run: str, version: str, source: Input, length: int, search: Search, station: Station | None, span: tuple[int, int]
) -> tuple[Findings, list[Fields]]:
    """One piece on a worker, and its `bearings` messages."""
    if version != __version__:
        raise ValueError(f"a worker has gr-blindarray {__version__}, and this is {version}")
    try:
        recording = _opened(run, source, get_ident())
    except RecordingError as error:
        raise RecordingError("on a worker, which must see the files under the same names", error) from None
    if recording.num_samples < length:
        raise RecordingError(recording.name, f"a worker finds {recording.num_samples} samples in it, not {length}")
    messages: list[Fields] = []
    return survey_piece(recording, search, deepcopy(station), span, messages.append), messages


@lru_cache(16)
def _opened(run: str, source: Input, thread: int) -> Recording:
    """Once in a run for each thread, since an archive's reader has a position of its own."""
    return source.open()
