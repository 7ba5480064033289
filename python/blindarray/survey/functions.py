"""`survey` and `extract`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..detection.result import DetectorSettings
from ..dsp import checks
from ..dsp.threads import single_threaded_blas
from ..identification.settings import IdentifySettings
from .beam import decimation_for
from .discovery import Estimator
from .emitter import Emitter
from .extraction import Extractor
from .result import Survey, Update
from .surveyor import Surveyor

MIN_SAMPLES = 256

_PIECE_VALUES = 2**19  # that are read at once


class Extraction(NamedTuple):
    """One emitter at baseband. Sample m is input sample m × `decimation`; an unknown input rate counts as 1."""

    samples: np.ndarray
    sample_rate: float
    decimation: int


class _Samples:
    """An array or a `Recording`, as runs of usable samples."""

    def __init__(self, x: Any) -> None:
        self.is_recording = hasattr(x, "stretches")
        x = x if self.is_recording else np.asarray(x)
        self._x: Any = x
        if self.is_recording:
            self.num_channels, self.num_samples = x.num_channels, x.num_samples
        elif x.ndim != 2:
            raise ValueError(f"x must have the shape (channels, samples), not {x.shape}")
        elif not np.iscomplexobj(x):
            raise ValueError(f"x must be complex baseband, not {x.dtype}")
        else:
            self.num_channels, self.num_samples = x.shape
        if not 2 <= self.num_channels <= checks.MAX_CHANNELS or self.num_samples < MIN_SAMPLES:
            hint = "; is it transposed?" if self.num_channels > max(self.num_samples, checks.MAX_CHANNELS) else ""
            raise ValueError(
                f"x must have 2 to {checks.MAX_CHANNELS} channels and {MIN_SAMPLES} samples or more, "
                f"as (channels, samples), not {self.num_channels, self.num_samples}{hint}"
            )

    def pieces(self, start: int, stop: int) -> Iterator[tuple[int, Any, np.ndarray, bool]]:
        """Each piece's first sample, its stamp (None for an array), its samples, and whether no gap precedes it."""
        step = _PIECE_VALUES // self.num_channels
        for stamp, length in self._x.stretches() if self.is_recording else [(None, self.num_samples)]:
            first = stamp.sample_offset if stamp else 0
            last = min(first + length, stop)
            for at in range(max(first, start), last, step):
                count = min(step, last - at)
                piece = self._x.read(at, count) if stamp else self._x[:, at : at + count]
                yield at, stamp and stamp.at(at), piece, at > first


def survey(
    x: Any,
    *,
    sample_rate: float | None = None,
    frequency: float = 0,
    start: int = 0,
    stop: int | None = None,
    channel: tuple[float, float] | None = None,
    detector: DetectorSettings | None = None,
    settings: IdentifySettings | None = None,
    on_update: Callable[[Update], Any] | None = None,
) -> Survey:
    """Find every emitter in `x`, which is (channels, samples) of any length, or a `Recording`.

    Parameters
    ----------
    sample_rate, frequency
        In Hz; a recording's own hold where it has them. Without a sample rate, frequencies are in cycles a sample.
    start, stop
        Survey only these samples. They keep their numbers, so `join` can put such pieces together.
    channel
        (frequency, bandwidth): look only there.
    detector, settings
        For `identify`, which gets whatever is new.
    on_update
        Is given an `Update` for about every 0.2 s of the input. If it returns True, the survey ends there.
    """
    samples = _Samples(x)
    start = checks.whole_number("start", start, 0, samples.num_samples)
    stop = samples.num_samples if stop is None else checks.whole_number("stop", stop, start)
    estimator = Estimator(detector or DetectorSettings(), settings or IdentifySettings())
    surveyor = Surveyor(
        samples.num_channels, sample_rate=sample_rate, frequency=frequency, channel=channel, estimator=estimator
    )

    def updates() -> Iterator[Update]:
        for at, stamp, piece, follows in samples.pieces(start, stop):
            if not follows:
                yield from surveyor.finish()
            yield from surveyor.feed(piece, stamp, at, more_follows=True)
        yield from surveyor.finish()

    release = single_threaded_blas()
    try:
        for update in updates():
            if on_update and on_update(update) is True:
                break
    finally:
        release()
    return surveyor.result()


def extract_pieces(x: Any, emitters: Sequence[Emitter]) -> Iterator[list[np.ndarray]]:
    """What `extract` gives for each of `emitters`, piece by piece and in one pass over `x`."""
    samples = _Samples(x)
    for emitter in emitters:
        if not isinstance(emitter, Emitter) or len(emitter.column) != samples.num_channels:
            raise ValueError(f"emitter must come from a survey of {samples.num_channels} channels")
    extractor = Extractor(samples.num_channels, [decimation_for(emitter) for emitter in emitters])
    visits = [{visit.num_retunes: visit for visit in emitter.visits()} for emitter in emitters]
    position, num_retunes = 0, None

    def silence(until: int) -> Iterator[list[np.ndarray]]:
        for at in range(position, until, extractor.chunk):
            yield from extractor.feed(np.zeros((samples.num_channels, min(extractor.chunk, until - at)), np.complex64))

    for at, stamp, piece, _ in samples.pieces(0, samples.num_samples):
        yield from silence(at)
        if num_retunes != (num_retunes := stamp.num_retunes if stamp else 0):
            for index, emitter in enumerate(emitters):
                extractor.choose(index, visits[index].get(num_retunes) if stamp else emitter)
        yield from extractor.feed(piece)
        position = at + piece.shape[1]
    yield from silence(samples.num_samples)
    yield from extractor.finish()


def extract(x: Any, emitter: Emitter) -> Extraction:
    """`emitter` alone out of `x`, mixed down by its frequency and decimated.

    It spans all of `x`, is aligned with it, and has the emitter's `power`. In a recording it is zeros while the radio
    was tuned elsewhere.
    """
    samples = np.concatenate([pieces[0] for pieces in extract_pieces(x, [emitter])])
    decimation = decimation_for(emitter)
    return Extraction(samples, (emitter.sample_rate or 1) / decimation, decimation)
