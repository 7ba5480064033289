"""What Dask runs first in each worker that `analyze --workers` starts."""

import signal
from typing import Any

from . import imported


def dask_setup(worker: Any) -> None:
    """Ctrl-C reaches the workers too, but it is for the command to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    imported("archives", owns_process=True)
