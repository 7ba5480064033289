"""The thread on which a live block does its mathematics."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

Job = Callable[[np.ndarray, list[Any]], list[Any]]  # from frames and a context for each, to results


class LiveWorker:
    """Runs `job` on the newest frames, `most_frames` at most, whenever it is free. It never makes the caller wait."""

    def __init__(self, job: Job, most_frames: int) -> None:
        self._job, self._most = job, most_frames
        self._pool: ThreadPoolExecutor | None = None
        self._running: Future | None = None
        self._waiting: deque[tuple[np.ndarray, Any]] = deque(maxlen=most_frames)
        self.num_skipped = 0

    def offer(self, frames: np.ndarray, contexts: list[Any]) -> list[Any]:
        """Hand over `frames`, and return what earlier ones gave."""
        results = []
        if self._running and self._running.done():
            results, self._running = self._running.result(), None
        self.num_skipped += max(len(self._waiting) + len(frames) - self._most, 0)
        self._waiting += zip(frames[-self._most :].copy(), contexts[-self._most :], strict=True)
        if not self._running:
            self._pool = self._pool or ThreadPoolExecutor(1, "blindarray")
            self._running = self._pool.submit(self._run, self._take())
        return results

    def drain(self) -> list[Any]:
        """Finish the work in hand and the newest frames, and end the thread."""
        running, pool, self._running, self._pool = self._running, self._pool, None, None
        if pool:
            pool.shutdown()
        return (running.result() if running else []) + (self._run(self._take()) if self._waiting else [])

    def _take(self) -> list[tuple[np.ndarray, Any]]:
        taken = list(self._waiting)
        self._waiting.clear()
        return taken

    def _run(self, taken: list[tuple[np.ndarray, Any]]) -> list[Any]:
        return self._job(np.stack([frame for frame, _ in taken]), [context for _, context in taken])
