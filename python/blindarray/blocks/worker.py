"""The thread on which a live block does its mathematics."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np


class LiveWorker:
    """Runs `job(frames, *context)` on the newest frames whenever it is free. It never queues, and never waits."""

    def __init__(self, job: Callable[..., list[Any]], most_frames: int) -> None:
        self._job, self._most = job, most_frames
        self._pool: ThreadPoolExecutor | None = None
        self._running: Future | None = None
        self._waiting: tuple[Any, ...] | None = None
        self.num_skipped = 0

    def offer(self, frames: np.ndarray, *context: Any) -> list[Any]:
        """Hand over `frames`, and return what earlier ones gave. The job is also told the index of its first frame."""
        results = []
        if self._running and self._running.done():
            results, self._running = self._running.result(), None
        # While the thread is busy, the newest frame is kept: it may be the stream's last.
        first = max(len(frames) - (1 if self._running else self._most), 0)
        self.num_skipped += first + (self._waiting is not None)
        self._waiting = (frames[first:].copy(), first, *context)
        if not self._running:
            self._pool = self._pool or ThreadPoolExecutor(1, "blindarray")
            self._running, self._waiting = self._pool.submit(self._job, *self._waiting), None
        return results

    def drain(self) -> list[Any]:
        """Finish the work in hand and the newest frame, and end the thread."""
        running, waiting, pool = self._running, self._waiting, self._pool
        self._running = self._waiting = self._pool = None
        if pool:
            pool.shutdown()
        return (running.result() if running else []) + (self._job(*waiting) if waiting else [])
