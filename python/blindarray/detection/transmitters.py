"""Group lines into transmitters.

A transmitter may have several lines: MSK has two, pulses add sidebands at the symbol rate, and a carrier that drifts
leaves a row of them. Each of its lines has as many components as its paths can be told apart. But all of them share
its response a(f), and spectral_correlation.py measures that.
"""

from dataclasses import dataclass, field

import numpy as np

from ..dsp.fft import fft
from ..dsp.imbalance import IMAGE_POWER
from ..dsp.matrices import inner_product
from ..dsp.moments import power, unit
from .candidates import SAME_COLUMN, Candidate, candidates_among, column_tolerance
from .lines import Line, phasor, wrapped
from .spectral_correlation import FrameCorrelation

_SAME_RESPONSE = 0.6  # the squared cosine over which two responses are one
_SURELY_SAME_RESPONSE = 0.9
_SIDEBAND = 0.3  # a circularity under which a line may be a symbol-rate sideband, raised by echoes


@dataclass(eq=False)
class Transmitter:
    """An improper source."""

    axis: np.ndarray  # its whitened column, of unit norm; with echoes, the one that holds most of its energy
    blur: float  # the error variance of `axis`
    circularity: float
    shared_line: float | None  # the frequency of its first line, if others are on it too: `axis` is then rough
    lines: list[tuple[float, float]] = field(default_factory=list)  # the power and frequency of each

    @property
    def main_lines(self) -> tuple[float, float, float]:
        """The frequency of its strongest line, and of the lowest and highest that are no mere sidebands."""
        peak, strongest = max(self.lines)
        offsets = [wrapped(frequency - strongest) for level, frequency in self.lines if level > peak / 3]
        return strongest, strongest + min(offsets), strongest + max(offsets)

    @property
    def doubled_carrier(self) -> float:
        """The centre of its main lines, in cycles a sample: MSK has one on each side of it."""
        return sum(self.main_lines[1:]) / 2

    def carrier(self, beam: np.ndarray) -> float:
        """In cycles a sample, given a `beam` of unit power toward the transmitter. It lies in the beam's spectrum."""
        main = self.main_lines
        centre, line = self.doubled_carrier, main[0]
        if (reach := round((max(main) - min(main)) / 8 * len(beam))) > 1:
            # Two carriers from one direction have lines on each side as MSK has, but nothing between them.
            spectrum, bins = power(fft(beam)), np.arange(-reach, reach + 1)
            between, *at_lines = (
                spectrum.take(
                    np.add.outer([round(f / 2 * len(beam)), round((f + 1) / 2 * len(beam))], bins), mode="wrap"
                ).sum()
                for f in (centre, *main)
            )
            if between < max(at_lines) / 4:
                centre = line = main[int(np.argmax(at_lines))]
        return float(wrapped(centre / 2 + 0.5 * _is_half_a_turn_away(beam, line)))


@dataclass(eq=False)
class _Group:
    """The transmitters that one line showed first, and the later lines that were traced to them."""

    members: list[Transmitter]
    first: Candidate
    traced: list[Line]


def group_lines(lines: list[Line], y: np.ndarray, basis: np.ndarray) -> list[Transmitter]:
    """The fewest transmitters that explain the `lines` of whitened samples `y`, the most circular first.

    `basis` (channels, components) has orthogonal columns, and takes `y` back to the antennas.
    """
    if not lines:
        return []
    correlation, groups = FrameCorrelation(y, lines), list[_Group]()
    # Whitening magnifies the faint copies that a receiver makes of a strong source, so shrink those components again.
    levels = power(basis).sum(axis=0)
    weights = np.sqrt(np.minimum(levels / levels[0] * SAME_COLUMN / IMAGE_POWER, 1))
    # A line of one transmitter shows its response, so those come first, the clearest ahead. Sidebands come last.
    for candidate in sorted(
        candidates_among(lines, basis, correlation),
        key=lambda c: (c.line.circularity[0] < _SIDEBAND, len(c.axes), -sum(c.line.circularity)),
    ):
        line = candidate.line
        known = [group for group in groups if _share_columns(candidate, group, weights)]
        if _num_new(candidate, known) > 0:
            if correlation[line].is_cross_term(line):
                continue
            # With more transmitters than components, whitening a band no longer turns them apart.
            least = _SAME_RESPONSE if len(groups) <= basis.shape[1] else _SURELY_SAME_RESPONSE
            known += [g for g in groups if g not in known and _share_responses(candidate, g, correlation, least)]
        if (num_new := _num_new(candidate, known)) > 0:
            groups.append(_new_group(candidate, known, num_new))
        elif len(known) == len(candidate.axes) == 1 and len(known[0].members) == 1:
            _trace(candidate, known[0], correlation)
    return sorted((member for group in groups for member in group.members), key=lambda t: -t.circularity)


def _share_columns(candidate: Candidate, group: _Group, weights: np.ndarray) -> bool:
    """Whether the flat model finds the group in the line, or the line in a group of several."""
    line, first = candidate.line, group.first
    variance = line.error_variance + first.line.error_variance
    ours = line.span if candidate.is_flat else candidate.axes
    theirs = np.array([member.axis for member in group.members])
    return _holds(ours * weights, theirs * weights, variance) or (
        len(first.axes) > 1 and _holds(first.axes * weights, candidate.axes * weights, variance)
    )


def _holds(span: np.ndarray, axes: np.ndarray, error_variance: float) -> bool:
    """Whether each row of `axes` lies among the rows of `span`."""
    orthonormal = unit(span) if len(span) == 1 else np.linalg.qr(span.T)[0].T
    squared_cosine = power(orthonormal.conj() @ unit(axes).T).sum(axis=0).min()
    return bool(1 - squared_cosine < column_tolerance(error_variance))


def _share_responses(candidate: Candidate, group: _Group, correlation: FrameCorrelation, least: float) -> bool:
    """Whether, band by band, the fewer transmitters of the two lie among the more."""
    size = max(len(candidate.axes), len(group.first.axes))
    if size == 1 and candidate.is_flat and group.first.is_flat:
        # Two flat sources agree as far as their columns do. Echoes of one make the responses agree far better.
        least = max(least, (1 + power(inner_product(candidate.axes[0], group.first.axes[0]))) / 2)
    return bool(size * correlation.agreement(candidate.line, group.traced) > least)


def _num_new(candidate: Candidate, known: list[_Group]) -> int:
    """A line whose runner-up is unexplained has one more transmitter than is known, if not more than it shows."""
    count = len(candidate.axes)
    if any(len(group.first.axes) > 1 and len(group.first.axes) >= count for group in known):
        return 0
    has_runner_up = candidate.is_flat and candidate.line.runner_up is not None and count > 1
    return min(count, count + has_runner_up - sum(len(group.members) for group in known))


def _new_group(candidate: Candidate, known: list[_Group], count: int) -> _Group:
    """Transmitters for the `count` columns of `candidate` that the `known` ones explain least."""
    line = candidate.line
    explained = [
        sum(power(inner_product(t.axis, axis)) for group in known for t in group.members) for axis in candidate.axes
    ]
    shared_line = line.frequency if len(candidate.axes) > 1 else None
    members = [
        Transmitter(
            candidate.axes[i],
            line.error_variance,
            line.circularity[i],
            shared_line,
            [(float(candidate.powers[i]), line.frequency)],
        )
        for i in np.argsort(np.array(explained), kind="stable")[:count]
    ]
    return _Group(members, candidate, [line])


def _trace(candidate: Candidate, group: _Group, correlation: FrameCorrelation) -> None:
    """Add a line to its one transmitter. A main line also shows the response over more of the band."""
    line, (transmitter,) = candidate.line, group.members
    if candidate.powers[0] > max(transmitter.lines)[0] / 3:
        if correlation[line].is_cross_term(line):
            return
        group.traced.append(line)
    transmitter.lines.append((float(candidate.powers[0]), line.frequency))
    transmitter.circularity = max(transmitter.circularity, line.circularity[0])


def _is_half_a_turn_away(beam: np.ndarray, line: float) -> bool:
    """Whether the signal that makes `line` is at `line / 2 + 1 / 2`, not `line / 2`: its next sample then changes sign.

    The conjugate correlation is the signal's own. Where it is too weak to tell, the beam's power decides.
    """
    turned = beam * phasor(-line, len(beam))
    at_no_lag, at_one, chance = turned @ beam, turned[:-1] @ beam[1:], 3 * np.sqrt(len(beam))
    turn = at_one * np.exp(-1j * np.angle(at_no_lag)) if abs(at_one) > chance else inner_product(beam[:-1], beam[1:])
    return bool((turn * np.exp(-1j * np.pi * line)).real < -chance / 2)
