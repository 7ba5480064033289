"""`analyze --separate`."""

import math
from pathlib import Path

from ..recordings.sigmf_writer import SigmfWriter
from ..separation.separator import Separator
from . import tell
from .findings import Finding

_POOR_SINR_DB = 6


class SourceFiles:
    """A SigMF recording for each source id, with a gap where the source was off the air."""

    def __init__(self, folder: str, num_channels: int) -> None:
        self._folder = Path(folder).expanduser()
        if taken := next(self._folder.glob("source-*.sigmf-*"), None):
            raise FileExistsError(f"{taken}: exists already; choose another folder")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._separator, self._ids = Separator(num_channels), list[int]()
        self._writers: dict[int, SigmfWriter] = {}
        self._next_sample: dict[int, int] = {}
        self._error_energy: dict[int, float] = {}  # the sum of 1 / SINR over the samples

    def add(self, finding: Finding) -> None:
        mixing, ids, stamp = finding.result.mixing, finding.result.source_ids.tolist(), finding.stamp
        if ids != self._ids or self._separator.is_stale(mixing.ravel().tolist()):
            self._ids = ids
            self._separator.set_mixing(mixing)
        signals = self._separator.separate(finding.samples[None])[0]
        for source, signal, sinr in zip(ids, signals, self._separator.sinr, strict=True):
            if source not in self._writers:
                self._writers[source] = SigmfWriter(self._folder / f"source-{source}", 1)
            skipped = stamp.sample_offset != self._next_sample.get(source, stamp.sample_offset)
            self._writers[source].note(stamp.known() | {"gap": skipped})
            self._writers[source].write(signal[None])
            self._next_sample[source] = stamp.sample_offset + len(signal)
            self._error_energy[source] = self._error_energy.get(source, 0) + len(signal) / max(sinr, 1e-3)

    def close(self) -> None:
        for source, writer in self._writers.items():
            sinr = 10 * math.log10(writer.num_samples / self._error_energy[source])
            verdict = "; it could not be separated" if sinr < _POOR_SINR_DB else ""
            tell(f"{writer.meta_path}: estimated SINR {sinr:.0f} dB{verdict}")
