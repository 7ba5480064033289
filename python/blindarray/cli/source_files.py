"""`analyze --separate`."""

from collections import deque
from pathlib import Path

import numpy as np

from ..display.wording import hertz_text
from ..dsp.matrices import inner_product
from ..dsp.outputs import check_folder, check_room
from ..recordings.sigmf_writer import SigmfWriter
from ..stream.reports import Fields
from ..stream.timeline import Stamp
from ..survey.emitter import Emitter
from ..survey.extraction import decimation_for
from ..survey.functions import extract_pieces
from . import progress_bar, tell
from .annotations import annotation_fields, boxes_of
from .report import Report
from .summary import frequency_text

_POOR_SINR_DB = 6
_BUFFERED_VALUES = 2**22  # of all emitters together


class SourceFiles:
    """A SigMF recording of each emitter alone, at baseband and decimated, over the whole of the input's time."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder).expanduser()
        check_folder(self._folder, "source-*.sigmf-*")

    def write(self, report: Report) -> None:
        """After a failure nothing is left, so that the same command can be tried again."""
        length, emitters = report.recording.num_samples, report.emitters
        if not emitters:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        check_room(self._folder / "source", sum(8 * length // decimation_for(emitter) for emitter in emitters))
        files = [_SourceFile(self._folder / f"source-{emitter.id}", report, emitter) for emitter in emitters]
        try:
            with progress_bar(length) as progress:
                for pieces in extract_pieces(report.recording, emitters):
                    for file, piece in zip(files, pieces, strict=True):
                        file.add(piece, _BUFFERED_VALUES // len(files))
                    progress.update(len(pieces[0]) * files[0].decimation)
            for file in files:
                file.add(np.zeros(0, np.complex64), 0)
        except BaseException:
            for file in files:
                file.writer.discard()
            raise
        for file, emitter in zip(files, emitters, strict=True):
            rate = emitter.sample_rate and hertz_text(emitter.sample_rate / file.decimation).replace("Hz", "S/s")
            sinr = _sinr_db(emitter)
            verdict = "; it could not be separated" if sinr < min(_POOR_SINR_DB, emitter.snr_db - 3) else ""
            tell(
                f"{file.writer.meta_path}: {frequency_text(emitter)} at {rate or f'fs/{file.decimation}'}, "
                f"estimated SINR {sinr:.0f} dB{verdict}"
            )


class _SourceFile:
    """Its sample m is the input's sample m × `decimation`, so the input's gaps and retunes are its captures."""

    def __init__(self, path: Path, report: Report, emitter: Emitter) -> None:
        self.decimation = step = decimation_for(emitter)
        self._emitter, fields = emitter, annotation_fields(report, emitter)
        extra = {key: value for key, value in fields.items() if key.startswith("blindarray:")}
        extra |= {
            "blindarray:decimation": step,
            "core:description": f"{fields['core:label']}; {fields['core:comment']}",
        }
        shown = (
            ("core:label", "core:freq_lower_edge", "core:freq_upper_edge") if emitter.sample_rate else ("core:label",)
        )
        bursts = boxes_of(emitter, {key: fields[key] for key in shown}, decimation=step)
        self.writer = SigmfWriter(path, 1, extra=extra, annotations=bursts)
        fix = report.fix(emitter)
        if fix and len(report.recording.placements) <= 1:
            self.writer.place(position=fix.placement.position)
        starts = {-(-stamp.sample_offset // step): stamp for stamp, _ in report.recording.stretches()[1:]}
        self._starts = deque(
            (at, stamp.at(at * step)) for at, stamp in ({0: report.recording.stamp_at(0)} | starts).items()
        )
        self._waiting, self._num_waiting = list[np.ndarray](), 0

    def add(self, samples: np.ndarray, most_waiting: int) -> None:
        self._waiting.append(samples)
        self._num_waiting += len(samples)
        if self._num_waiting < most_waiting:
            return
        samples, self._waiting, self._num_waiting = np.concatenate(self._waiting)[None], [], 0
        while self._starts and (before := self._starts[0][0] - self.writer.num_samples) < samples.shape[1]:
            self.writer.write(samples[:, :before])
            self.writer.note(self._tags(self._starts.popleft()[1]))
            samples = samples[:, before:]
        self.writer.write(samples)

    def _tags(self, stamp: Stamp) -> Fields:
        tags: Fields = {"rx_time": stamp.rx_time} if stamp.rx_time else {"gap": stamp.sample_offset > 0}
        if stamp.rx_rate:
            tags |= {"rx_rate": stamp.rx_rate / self.decimation, "rx_freq": float(self._emitter.frequency)}
        return tags


def _sinr_db(emitter: Emitter) -> float:
    """Of the best linear filter: p aᴴ M⁻¹ a, where M holds the noise and the neighbours in the emitter's band."""
    channels = len(emitter.column)
    noise = emitter.power / 10 ** (emitter.snr_db / 10)
    covariance = np.eye(channels, dtype=complex) * noise / channels
    for other in emitter.neighbours:
        overlap = (other.bandwidth + emitter.bandwidth) / 2 - abs(other.frequency - emitter.frequency)
        share = np.clip(min(overlap, emitter.bandwidth) / other.bandwidth, 0, 1)
        covariance += share * other.power * np.outer(other.column, other.column.conj())
    return 10 * np.log10(
        emitter.power * inner_product(emitter.column, np.linalg.pinv(covariance) @ emitter.column).real
    )
