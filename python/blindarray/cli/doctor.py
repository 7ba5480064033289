"""`blindarray doctor`."""

import shlex
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from .. import __version__

Finding = tuple[str, str, str]  # "ok", "note" or "FAULT"; what was found; the remedy

_PACKAGE = Path(__file__).absolute().parents[1]
_BLOCK_FILE = "blindarray_vectorize.block.yml"
_NEEDED = {name: name for name in ("numpy", "scipy", "threadpoolctl", "sigmf", "tqdm", "matplotlib")} | {
    "dateutil": "python-dateutil"
}
_TRY_GNURADIO = """
import numpy
from gnuradio import blocks, gr
blocks.vector_source_c(numpy.ones(2, "F"))
print(gr.version())
"""
_TRY_PACKAGE = "from gnuradio import blindarray; print(blindarray.__version__)"


def run(options: Namespace) -> int:
    print(f"gr-blindarray {__version__} in {_PACKAGE}")
    findings = list(_findings())
    for status, found, remedy in findings:
        print(f"{status:<6}{found}" + (f"\n      remedy: {remedy}" if remedy else ""))
    return int(any(status == "FAULT" for status, _, _ in findings))


def _findings() -> Iterator[Finding]:
    python = shlex.quote(sys.executable)
    if missing := [package for module, package in _NEEDED.items() if not find_spec(module)]:
        remedy = (
            f"{python} -m pip install {' '.join(missing)} (with a system Python, add --user --break-system-packages)"
        )
        yield "FAULT", f"Python packages are missing: {', '.join(missing)}", remedy
    else:
        yield "ok", "the Python packages that it needs are there", ""

    works, said = _attempt([sys.executable], _TRY_GNURADIO)
    if not (works and said.lstrip("v").startswith("3.10")):
        remedy = "install GNU Radio 3.10 and use its Python, with its own NumPy; a venv needs --system-site-packages"
        yield "FAULT", f"GNU Radio 3.10 does not work in {sys.executable}: {said}", remedy
        return
    yield "ok", f"GNU Radio {said}", ""

    extend_path = f'export PYTHONPATH={shlex.quote(str(_PACKAGE.parents[1]))}:"$PYTHONPATH"'
    if _attempt([sys.executable], _TRY_PACKAGE)[0]:
        yield "ok", "`from gnuradio import blindarray` works", ""
    else:
        yield "FAULT", f"`from gnuradio import blindarray` fails in {sys.executable}", extend_path
    yield _block_files()
    if companion := shutil.which("gnuradio-companion"):
        interpreter = Path(companion).read_text(errors="replace").partition("\n")[0].removeprefix("#!").split()
        if "python" in interpreter[-1] and not _attempt(interpreter, _TRY_PACKAGE)[0]:
            yield (
                "note",
                "gnuradio-companion starts another Python, which lacks the module",
                f"start it as {python} {shlex.quote(companion)}",
            )
    if not qt_sinks_work():
        remedy = "install GNU Radio's Qt GUI; with conda-forge, also its Qt 5 build of Qwt: 'qwt=6.3.0=*_0'"
        yield "note", "GNU Radio's Qt sinks do not start; only flowgraphs with a window need them", remedy


def qt_sinks_work() -> bool:
    """Tried in another process, since Qt aborts where they do not."""
    application = "from PyQt5 import QtWidgets; qt = QtWidgets.QApplication(['', '-platform', 'offscreen'])"
    sink = "from gnuradio import qtgui; sink = qtgui.const_sink_c(8, '', 1); import os; os._exit(0)"
    return _attempt([sys.executable], f"{application}; {sink}")[0]


def grc_platform() -> Any:
    """GRC's own view of the installation. conda-forge's build must be told its prefix."""
    from gnuradio import gr
    from gnuradio.grc.core.platform import Platform

    prefix = {"install_prefix": gr.prefix()} if "install_prefix" in signature(Platform.Config).parameters else {}
    return Platform(version=gr.version(), version_parts=("3", "10", "0"), prefs=gr.prefs(), **prefix)


def _block_files() -> Finding:
    for folder in grc_platform().config.block_paths:
        if found := next(Path(folder).rglob(_BLOCK_FILE), None):
            return "ok", f"GRC finds the blocks in {found.parent}", ""
    places = (parent / place for parent in _PACKAGE.parents for place in ("grc", "share/gnuradio/grc/blocks"))
    home = next((place for place in places if (place / _BLOCK_FILE).is_file()), None)
    remedy = (
        f"export GRC_BLOCKS_PATH={shlex.quote(str(home))}"
        if home
        else "install gr-blindarray again: its block files are gone"
    )
    return "FAULT", "GRC does not find the blocks", remedy


def _attempt(interpreter: list[str], code: str) -> tuple[bool, str]:
    """Whether `code` runs in a fresh Python, away from this folder, and the last line that it printed."""
    done = subprocess.run([*interpreter, "-c", code], capture_output=True, text=True, cwd="/")
    return not done.returncode, (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]
