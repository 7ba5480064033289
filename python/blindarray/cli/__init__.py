"""The `blindarray` command. Each subcommand is a module with a `run` function, imported only when it is used."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .arguments import parser

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = parser().parse_args(argv)
    try:
        return imported(options.command, owns_process=argv is None).run(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        discard_standard_output()
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except ImportError as error:
        tell(f"{error}; `blindarray doctor` has the remedy")
    except (OSError, ValueError) as error:
        tell(str(error))
    return 1


def imported(name: str, owns_process: bool) -> Any:
    """A module of this package. What imports make lasts until the exit, so the garbage collector is kept off it."""
    if owns_process:
        gc.disable()
    module = import_module(f".{name}", __name__)
    if owns_process:
        gc.freeze()
        gc.enable()
    return module


def discard_standard_output() -> None:
    """Once its reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def progress_bar(num_samples: int) -> Any:
    """On a terminal only."""
    from tqdm import tqdm  # `--help` needs none

    return tqdm(total=num_samples, unit="S", unit_scale=True, disable=None, leave=False)


def tell(text: str) -> None:
    """Say something beside the output."""
    from ..recordings.recording import printable  # `--help` needs no NumPy

    print(f"blindarray: {printable(text)}", file=sys.stderr)
