"""The emitters of one tuning, block after block."""

import numpy as np

from ..dsp.moments import unit
from ..identification.doubts import Doubt
from ..tracking.emitters import SAME_COLUMN, Span, Track, distance, overlap
from .boxes import COVERED, Box, bursts, cover_splatter, is_click, lasting_bands, stretches
from .check import Check
from .cutout import CutOut
from .discovery import Estimator, identified, sharpen, stretch_to_identify
from .fixed_beams import Beams
from .motion import turning_column
from .roster import Roster
from .spectra import Spectra
from .watch import LONG_BURST, Watch

_MOST_BOXES = 4096  # of bursts in one block
_ROUNDS = 12  # of `identify` in one box
_WORSE = 3.0  # times the misfit that `identify` left, for it to be asked again sooner
_DRIFT = 0.1  # sin² by which a known column is corrected without `identify`
_IMPRECISE = 0.03  # the error of a column that a burst of its own should mend
_CLICK = 8  # independent samples
_WATCHED_BLOCKS = 32  # between two close looks at a channel that does not change
_LOOKS = 3  # of `identify` at an emitter that has its channel to itself
_TRAIL = 32  # columns in a block


def _beside(band: tuple[int, int], taken: list[tuple[int, int]]) -> tuple[int, int]:
    """`band` without its ends that lie in bands that are `taken`."""
    low, high = band
    for other in taken:
        if overlap(other, (low, high)) > 0:
            low, high = (other[1], high) if sum(other) < low + high else (low, other[0])
    return low, high


class Band:
    """Keeps the `roster` up to date with the blocks that `spectra` holds in turn.

    `bins`, (low, high), narrows the survey to a part of the band.
    """

    def __init__(self, spectra: Spectra, estimator: Estimator, bins: tuple[int, int] | None = None) -> None:
        self.spectra, self._estimator, self._bins = spectra, estimator, bins or (0, spectra.size)
        self.is_narrowed = bins is not None
        self.roster = Roster(spectra)
        self._watches: dict[Watch, int] = {}  # with the block in which each gets a close look again
        self.block = self._last_asked = -1
        self._is_overrun = False
        self.has_fault = False  # of the receiver, at the latest check

    @property
    def saturated(self) -> bool:
        """Whether the latest block held more than the survey follows."""
        return self._is_overrun or self.roster.is_full

    @property
    def watched_beams(self) -> list[Beams]:
        return [watch.beams for watch in self._watches]

    def update(self, is_usable: bool = True) -> None:
        """Survey the block at hand. Each track's `heard` then says when it was on."""
        spectra, (lowest, highest) = self.spectra, self._bins
        self.block, self._is_overrun, self.roster.is_full = self.block + 1, False, False
        if not is_usable:
            return
        spectra.levels[:, :lowest] = spectra.levels[:, highest:] = COVERED
        watched = self._follow_watches()
        bands = [_beside((max(low, lowest), min(high, highest)), watched) for low, high in lasting_bands(spectra)]
        bands = self.roster.whole_bands([(low, high) for low, high in bands if high - low > 2])
        bands.sort(key=lambda band: -spectra.profile[band[0] : band[1]].max())
        lasting = [box for band in bands for box in self._survey_band(*band)]
        lasting += [Box(0, len(spectra.values), *band) for band in watched]
        bands += watched
        cover_splatter(spectra, bands)
        boxes = bursts(spectra, bands, _MOST_BOXES)
        self._is_overrun |= len(boxes) >= _MOST_BOXES
        for box in sorted(boxes, key=self._is_at_edge):
            box = box._replace(low=max(box.low, lowest), high=min(box.high, highest))
            notches = [
                other
                for other in lasting
                if overlap(other[2:], box[2:]) > 0 and overlap(other[:2], box[:2]) > 0 and 3 * other.width < box.width
            ]
            if box.width > 2 and not is_click(spectra, box, bands):
                self._resolve(CutOut(spectra, box, notches), is_burst=True)

    def _follow_watches(self) -> list[tuple[int, int]]:
        """Keep the watches that account for their bands in this block. Returns those bands."""
        spectra, known = self.spectra, set(self.roster.tracks)
        watches = [
            watch
            for watch, until in self._watches.items()
            if self.block < until and known.issuperset(watch.tracks) and watch.suits(spectra)
        ]
        self._watches = {watch: self._watches[watch] for watch in watches if watch.follow(spectra)}
        return [(watch.low, watch.high) for watch in self._watches]

    def _is_at_edge(self, box: Box) -> bool:
        """Whether `box` may be no more than the splatter of the stream's abrupt start or end."""
        spectra = self.spectra
        last = (spectra.stop - spectra.start) // spectra.hop
        return (spectra.is_first and box.stop <= 1) or (spectra.is_last and box.start >= last)

    def _resolve(self, cut: CutOut, is_burst: bool = False) -> list[Track] | None:
        """Give what `cut` holds to the tracks, new ones too. Returns those that were on, if they explain it."""
        known = self.roster.in_box(cut)
        check = Check(cut, known)
        is_imprecise = any(track.fit_error > _IMPRECISE for track in check.tracks)
        if is_imprecise and cut.kept.all() and not check.is_steady:
            sharpen(cut, known)
            check = Check(cut, known)
        if check.misfit > 1 and (corrected := check.corrected(_DRIFT)) and corrected.misfit <= 1:
            check = corrected
        if check.misfit > 1 and (trail := turning_column(cut)) is not None:
            self._follow(cut, trail, known)
            return None
        if self._needs_identifying(check, is_burst):
            check = self._identify(check, known, is_burst)
        elif len(check.tracks) == 1 and check.misfit <= 1:
            self._look_for_a_carrier(check)
        tracks = self._measure(check, is_burst)
        return tracks if check.misfit <= 1 else None

    def _is_splatter(self, check: Check) -> bool:
        """Whether what is unexplained is as short as its bandwidth allows, and lies beside an emitter that is on."""
        box, span = check.cut.box, check.cut.span
        beside = (track for track in self.roster.tracks if overlap((track.low, track.high), box[2:]) > -box.width)
        return self._is_at_edge(box) or (
            any(overlap(heard, span) >= 0 for track in beside for heard in track.heard) and check.extent() < _CLICK
        )

    def _needs_identifying(self, check: Check, is_burst: bool) -> bool:
        tracks = check.tracks
        if is_burst and (check.misfit > 1 or not tracks) and self._is_splatter(check):
            return False
        is_due = any(track.due <= self.block for track in tracks)
        if check.misfit > 1:
            return not tracks or is_due or check.misfit > _WORSE * max(track.misfit for track in tracks)
        if not tracks:
            return is_burst and not check.is_noise
        is_shared = bool(check.fit.shared.any())
        return is_due and is_shared and not is_burst and check.is_steady and self._may_ask_again()

    def _look_for_a_carrier(self, check: Check) -> None:
        """Ask again whether a lone emitter is improper: what was first heard of it may have been too little to tell."""
        cut, (track,) = check.cut, check.tracks
        if (
            track.improper
            or track.num_identified >= _LOOKS
            or track.due > self.block
            or track.share_in(*cut.box[2:]) < 1
        ):
            return
        if check.spans[0] and self._may_ask_again() and (span := stretch_to_identify(cut, check.spans[0])):
            found = identified(cut, span, self._estimator)
            track.improper = any(new.improper and distance(new.column, track.column) < SAME_COLUMN for new in found)
            track.num_identified += 1
            track.postpone(self.block)

    def _may_ask_again(self) -> bool:
        """Emitters that are explained go to `identify` one box a block, so that a live survey does not fall behind."""
        may, self._last_asked = self._last_asked < self.block, self.block
        return may

    def _identify(self, check: Check, known: list[Track], is_burst: bool) -> Check:
        """The check after `identify` has seen each stretch that is unexplained."""
        cut = check.cut
        for attempt in range(_ROUNDS):
            news = check.news() or ([] if is_burst or attempt else [cut.span])
            if not news and check.tracks and (widened := check.widened()).misfit < check.misfit:
                check = widened
            if not news and not attempt and check.misfit > 1:
                news = check.brief_spans()
            if not news or not (span := stretch_to_identify(cut, news)):
                break
            if check.misfit > 1 or not check.tracks:
                self.spectra.note_news()
            found = identified(cut, span, self._estimator)
            if len(found) > 1 and cut.kept.all():
                sharpen(cut, found)
            others = [t for t in known if all(distance(t.column, new.column) > SAME_COLUMN for new in found)]
            has_grown, known = len(found) + len(others) > len(known), found + others
            for tracks in (found, known) if found else ():
                check = Check(cut, tracks)
                if check.misfit > 1 and (corrected := check.corrected(_DRIFT)) and corrected.misfit < check.misfit:
                    check = corrected
                if check.misfit <= 1:
                    break
            if check.misfit <= 1 or not has_grown:
                break
        else:
            self._is_overrun = True
        if not is_burst or any(track.is_new for track in check.tracks):
            for track, is_in_doubt in zip(check.tracks, check.in_doubt(), strict=True):
                track.misfit = check.misfit if check.misfit > 1 else 0.0
                track.doubts |= Doubt.UNEXPLAINED if is_in_doubt and track.is_new else Doubt.NONE
                track.num_identified += not track.is_new
                track.postpone(self.block)
        return check

    def _measure(self, check: Check, is_burst: bool) -> list[Track]:
        """Add the box to its tracks. Returns them, each new one as the track that it has become."""
        cut, fit, new = check.cut, check.fit, []
        block = self.spectra.stop - self.spectra.start
        is_alone = sum(track.is_new or track.lies_in(*cut.box[2:]) for track in check.tracks) == 1
        for index, track in enumerate(check.tracks):
            if is_burst and any(stop - start > 0.9 * block for start, stop in track.heard):
                continue  # the burst lies under it, and it has been measured
            if overlap((track.low, track.high), cut.box[2:]) <= 0:
                continue  # only its skirt
            holds_core = track.is_new or track.lies_in(*cut.box[2:])
            if holds_core and not (spans := self._long_enough(track, check.spans[index], cut.box)):
                continue
            track.heard += spans if holds_core else []
            new += [track] * track.is_new
            snr = check.snr[:, index]
            clear = snr * np.sqrt(cut.cell_samples) > 3
            weights = clear * snr * cut.cell_samples / cut.cell_width
            table = cut.per_bin(unit(fit.columns[:, index]) * weights[:, None])
            track.measure(cut.box.low, cut.spread(fit.powers[:, index] * clear), table)
            if holds_core and check.misfit <= 1:
                track.trail, track.doubts = None, track.doubts & ~Doubt.UNEXPLAINED
                if is_alone:
                    track.fit_error, track.doubts, track.misfit = 0.0, Doubt.NONE, 0.0
        became = self.roster.admit(cut, [track for track in new if not track.is_new], check.tracks, self.block)
        return list(dict.fromkeys(became.get(track, track) for track in check.tracks if not track.is_new))

    def _long_enough(self, track: Track, spans: list[Span], box: Box) -> list[Span]:
        """Without those that are too short for the track's bandwidth, unless they go on in another block."""
        spectra = self.spectra
        edges = [spectra.start] * (not spectra.is_first) + [spectra.stop] * (not spectra.is_last)
        shortest = 0 if track.is_new else _CLICK * spectra.size / (track.band[1] - track.band[0])
        is_heard = any(overlap(span, other) > 0 for span in spans for other in track.heard)
        if track.share_in(*box[2:]) < (0.75 if is_heard else 0.25):  # so narrow a box blurs its edges
            shortest = LONG_BURST * spectra.hop
        return [span for span in spans if span[1] - span[0] >= shortest or span[0] in edges or span[1] in edges]

    def _follow(self, cut: CutOut, trail: np.ndarray, known: list[Track]) -> None:
        """Measure the one emitter in `cut`, whose column has turned along `trail`."""
        powers = np.einsum("cqq->c", cut.covariances).real - cut.noise.sum(axis=1)
        snr = powers / cut.noise.mean(axis=1)
        clear = snr * np.sqrt(cut.cell_samples / len(trail[0])) > 3
        track = Track(self.spectra.size, cut.box.low, np.zeros((cut.box.width, trail.shape[1]), complex), trail[-1])
        weights = clear * snr * cut.cell_samples / cut.cell_width / len(trail)
        track.measure(cut.box.low, cut.spread(powers * clear), cut.per_bin(weights[:, None] * trail[-1]))
        if track.is_new:
            return
        track.trail = trail[np.linspace(0, len(trail) - 1, min(len(trail), _TRAIL)).astype(int)]
        track.heard, track.first_block, track.last_block = Check(cut, []).news() or [cut.span], self.block, self.block
        same = min(known, key=lambda other: other.separation(track), default=None)
        if same and same.separation(track) < 1:
            track.improper = same.improper
        elif span := stretch_to_identify(cut, track.heard):
            track.improper = any(found.improper for found in identified(cut, span, self._estimator)[:1])
        self.roster.admit(cut, [track], [], self.block)

    def _survey_band(self, low: int, high: int) -> list[Box]:
        """Resolve and clear the boxes of a lasting band, and set a watch on it if its emitters hold still."""
        spectra, boxes, seen = self.spectra, stretches(self.spectra, low, high), []
        for box in boxes:
            tracks, watch = self._resolve(CutOut(spectra, box, [])), None
            rows = slice(max(box.start - 1, 0), box.stop + 1)
            if tracks is None or len(tracks) >= spectra.num_channels:
                spectra.levels[rows, low:high] = COVERED
            elif tracks:
                watch = Watch(spectra, low, high, tracks)
                watch.clear(spectra, rows)
            seen.append(watch)
        if seen and (last := seen[-1]) and all(watch and watch.tracks == last.tracks for watch in seen):
            inner = [span for track in last.tracks for span in track.heard[1:-1]]
            if all(stop - start > LONG_BURST * spectra.hop for start, stop in inner):
                # Spread over the blocks, so that no block is much slower than the others.
                self._watches[last] = self.block + _WATCHED_BLOCKS - (self.block + low // 2) % _WATCHED_BLOCKS
        return boxes
