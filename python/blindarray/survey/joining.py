"""Put the surveys of a recording's pieces together."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..tracking.emitters import SAME_COLUMN, Span, distance, overlap, union
from .emitter import Emitter, from_visits, with_bursts, with_neighbours
from .register import retuned_distance, same_channel
from .result import Survey
from .spectra import spectrum_size
from .transformer import BLOCK_HOPS
from .waterfall import stacked

_SAME_BURSTS = 0.7  # the share of their time on air that two pieces agree on, where they overlap


def piece_ranges(num_samples: int, sample_rate: float | None, piece_len: int) -> list[tuple[int, int]]:
    """The (start, stop) of pieces of about `piece_len` samples, with one run's blocks, overlapping by one."""
    block = BLOCK_HOPS * spectrum_size(sample_rate, 2) // 2
    step = max(round(piece_len / block), 2) * block
    starts = range(0, max(num_samples - max(step // 2, 2 * block), 1), step)
    return [(start, num_samples if start == starts[-1] else start + step + block) for start in starts]


def join(surveys: Iterable[Survey]) -> Survey:
    """The emitters of all `surveys`, which are of one recording. Those of the earliest keep their ids."""
    surveys = list(surveys)
    if not surveys:
        raise ValueError("there is no survey to join")
    known: dict[int, list[Emitter]] = {}  # each emitter's visits
    renumbering: list[dict[int, int]] = [{} for _ in surveys]
    waterfalls, stop = [], 0
    order = sorted(range(len(surveys)), key=lambda index: surveys[index].start)
    for index in order:
        piece = surveys[index]
        ids = renumbering[index] = _matches(known, piece, (piece.start, stop))
        for emitter in sorted(piece, key=lambda emitter: emitter.id):
            key = ids.setdefault(emitter.id, emitter.id if index == order[0] else max(known, default=-1) + 1)
            known[key] = _joined_visits(known.get(key, []), emitter.visits())
        for key in known.keys() - ids.values():
            known[key][-1] = replace(known[key][-1], active=known[key][-1].active and piece.stop <= stop)
        waterfalls.append(piece.waterfall.rows(piece.waterfall.spans[:, 0] >= stop))
        stop = max(stop, piece.stop)
    return Survey(
        with_neighbours(from_visits(visits, key) for key, visits in known.items()),
        stacked(waterfalls),
        any(piece.saturated for piece in surveys),
        surveys[order[0]].start,
        stop,
        renumbering=tuple(renumbering),
    )


def _matches(known: dict[int, list[Emitter]], piece: Survey, shared: Span) -> dict[int, int]:
    """The known id of each emitter of `piece` that has one, the closest pairs first."""
    firsts = [emitter.earlier[0] if emitter.earlier else emitter for emitter in piece]
    pairs = sorted(
        (_separation(visits[-1], first, shared), key, first.id)
        for key, visits in known.items()
        for first in firsts
        if same_channel(visits[-1], first)
    )
    ids: dict[int, int] = {}
    for separation, key, own in pairs:
        if separation < math.inf and own not in ids and key not in ids.values():
            ids[own] = key
    return ids


def _separation(before: Emitter, after: Emitter, shared: Span) -> float:
    """How unlike two emitters on one channel are; infinite if they are not the same."""
    if before.num_retunes != after.num_retunes:
        return 1 + retuned_distance(before, after)
    unlike = distance(before.column, after.column)
    if unlike < SAME_COLUMN + 4 * (before.uncertainty**2 + after.uncertainty**2):
        return unlike
    # A column that moves is known by being on at the same times where the pieces overlap.
    both = [
        [(max(a, shared[0]), min(b, shared[1])) for a, b in e.bursts if overlap((a, b), shared) > 0]
        for e in (before, after)
    ]
    either = _length(union(both[0] + both[1]))
    return unlike if _length(both[0]) + _length(both[1]) - either > _SAME_BURSTS * either else math.inf


def _length(spans: list[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def _joined_visits(before: list[Emitter], after: list[Emitter]) -> list[Emitter]:
    visits = {visit.num_retunes: visit for visit in before}
    for visit in after:
        visits[visit.num_retunes] = _joined(visits[visit.num_retunes], visit) if visit.num_retunes in visits else visit
    return [visits[key] for key in sorted(visits)]


def _joined(before: Emitter, after: Emitter) -> Emitter:
    """The later column, and the rest averaged over the time on air."""
    weights = before.samples_on_air, after.samples_on_air

    def mean(name: str) -> float:
        return float(np.average([getattr(before, name), getattr(after, name)], weights=weights))

    return replace(
        with_bursts(after, union([*before.bursts, *after.bursts])),
        frequency=mean("frequency"),
        bandwidth=mean("bandwidth"),
        power=mean("power"),
        snr_db=mean("snr_db"),
        improper=(before if weights[0] >= weights[1] else after).improper,
    )
