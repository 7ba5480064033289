"""Bearings for a stream of estimates, with a calibration that goes stale when the radio is retuned."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..identification.result import Identification
from .arrays import as_geometry
from .calibration import Calibration, calibrate
from .directions import Bearings, bearings

NOT_CALIBRATED = "the channels' phases are not calibrated"
STALE = "the radio was retuned since the calibration"
OTHER_FREQUENCY = "the calibration is for another frequency"


class Locator:
    """`phase_matched` says that the channels need no calibration, as a KrakenSDR's do not."""

    def __init__(self, geometry: Any, calibration: Calibration | None = None, phase_matched: bool = False) -> None:
        self._geometry, self.calibration, self._phase_matched = (
            as_geometry(geometry),
            calibration,
            phase_matched,
        )
        antennas = len(self._geometry.positions)
        if calibration and len(calibration.gains) != antennas:
            raise ValueError(
                f"the calibration has {len(calibration.gains)} channels, but geometry has {antennas} antennas"
            )
        if self._geometry.frequency or self._geometry.unit != "metres":
            self._geometry.in_wavelengths()
        self._calibrated_after: int | None = None  # so many retunes
        self._reference_id: int | None = None
        self._last: tuple[tuple, Bearings] | None = None

    def calibrate(
        self, result: Identification, bearing: float | None, frequency: float | None, num_retunes: int
    ) -> bool:
        """Calibrate on the strongest source, or on the last reference while it lasts; if `result` can serve."""
        if not (result.reliable and result.num_sources):
            return False
        ids = result.source_ids.tolist()
        column = (
            ids.index(self._reference_id) if self._reference_id in ids else int(np.nan_to_num(result.powers).argmax())
        )
        self.calibration = calibrate(result.mixing[:, column], self._geometry, bearing, frequency)
        self._calibrated_after, self._reference_id = num_retunes, ids[column]
        return True

    def forget_reference(self) -> None:
        """Let the next calibration choose its source anew."""
        self._reference_id = None

    def doubt(self, frequency: float | None, num_retunes: int) -> str:
        """Why the channels' phases are not known at this tuning; empty if they are."""
        if not self.calibration:
            return "" if self._phase_matched else NOT_CALIBRATED
        if (
            frequency
            and self.calibration.frequency
            and not math.isclose(frequency, self.calibration.frequency, rel_tol=1e-6)
        ):
            return OTHER_FREQUENCY
        if self._calibrated_after is None:  # a loaded calibration starts to hold here
            self._calibrated_after = num_retunes
        return STALE if num_retunes != self._calibrated_after and not self._phase_matched else ""

    def locate(self, result: Identification, frequency: float | None, num_retunes: int) -> Bearings:
        """The bearings of `result`, none of them reliable while the phases are in doubt."""
        # A steady scene repeats its matrix, and a message queue would grow if this were slower than the estimates.
        asked = (
            result.mixing.tobytes(),
            result.reliable,
            frequency,
            self.calibration and self.calibration.gains.tobytes(),
        )
        if not self._last or self._last[0] != asked:
            self._last = asked, bearings(result, self._geometry, self.calibration, frequency=frequency)
        found, doubt = self._last[1], self.doubt(frequency, num_retunes)
        return replace(found, reasons=(doubt,) * len(found.reasons)) if doubt else found
