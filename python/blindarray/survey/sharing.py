"""Share work that is free of the GIL between the caller and one more thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any


class SharedMap:
    """`job` of each of `items`. The `helper` starts at once, and the caller joins in when it wants `results`."""

    def __init__(self, helper: Executor, job: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._job, self._results = job, [None] * len(items)
        self._todo = enumerate(items)  # whichever thread is free takes the next
        self._help: Future | None = None
        with suppress(RuntimeError):  # an executor refuses work once the main thread has returned
            self._help = helper.submit(self._work)

    def results(self) -> list[Any]:
        """In the order of the items."""
        self._work()
        if self._help and not self._help.cancel():
            self._help.result()
        return self._results

    def _work(self) -> None:
        for index, item in self._todo:
            self._results[index] = self._job(item)
