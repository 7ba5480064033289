"""Which frames' counts are news to a person."""

from .. import checks
from .improper import ImproperCount, ImproperCounts

DEFAULT_HOLD = 3  # frames

_HEALTH_EVERY = 2**20  # samples; looking for clipping costs more than counting


class Announcer:
    """Announces the first frame, and then each change of count or health that has held for `hold` frames."""

    def __init__(self, hold: int = DEFAULT_HOLD) -> None:
        self.set_hold(hold)
        self._announced: tuple[int, str, int] | None = None  # count, faults and retunes
        self._candidate: tuple[int, str, int] | None = None
        self._streak = 0
        self._faults, self._until_health = "", 0
        self._symptoms: tuple[int, int] | None = None

    def set_hold(self, hold: int) -> None:
        self._hold = checks.whole_number("hold", hold, 1)

    def news(self, counts: ImproperCounts, index: int, num_retunes: int) -> ImproperCount | None:
        """The result of the next frame, which is frame `index` of `counts`, if it should be announced."""
        symptoms = counts.symptoms[index]
        self._until_health -= counts.num_samples
        if (
            self._until_health <= 0
            or symptoms != self._symptoms
            or (self._announced and self._faults != self._announced[1])
        ):
            self._faults, self._until_health, self._symptoms = (
                counts.health(index).describe(),
                _HEALTH_EVERY,
                symptoms,
            )
        state = (counts.counts.item(index), self._faults, num_retunes)
        self._candidate, self._streak = state, self._streak + 1 if state == self._candidate else 1
        if state == self._announced or (self._announced and self._streak < self._hold):
            return None
        self._announced = state
        return counts.result(index)
