"""Skill and profit, summed over blocks of time and fed to confidence sequences."""

from dataclasses import dataclass, field

import numpy as np

from lobtui.metrics.sequential import ConfidenceSequence
from lobtui.monitoring.accounts import Decided
from lobtui.monitoring.arrays import Floats, no_floats
from lobtui.monitoring.origin import Origin
from lobtui.monitoring.profile import direction_calls

# What is summed: correct calls less wrong ones, net profit, and profit over holding the mean position.
CALLS, PROFIT, EXCESS = range(3)
_DAY_NS = 86_400 * 10**9


@dataclass
class _Trail:
    """What one symbol's next decisions need of those before."""

    scores: Floats = field(default_factory=no_floats)  # of the last horizon
    mids: Floats = field(default_factory=no_floats)
    calls: int = 0
    call_sum: float = 0.0
    decisions: int = 0
    position_sum: float = 0.0


@dataclass
class Evidence:
    """Of one period's rows."""

    trails: dict[str, _Trail] = field(default_factory=dict)
    sequences: list[ConfidenceSequence] = field(default_factory=lambda: [ConfidenceSequence() for _ in range(3)])
    block: int = -(2**62)  # the open one's number
    sums: Floats = field(default_factory=lambda: np.zeros((2, 3)))  # in it: of the steps, and of their squares
    blocks: int = 0  # closed
    moves: int = 0  # calls after which the mid moved
    days: int = 0
    day: int = -(2**62)
    round_trips: int = 0
    unmarked: float = 0.0  # the profit since each symbol's last decision

    @property
    def decisions(self) -> int:
        return sum(trail.decisions for trail in self.trails.values())

    def total(self, what: int) -> float:
        return self.sequences[what].total + self._open(what)

    def bounds(self, what: int, level: float) -> tuple[float, float] | None:
        """They rest on the closed blocks. The open one is taken at its face value."""
        found = self.sequences[what].bounds(level)
        return found and (found[0] + self._open(what), found[1] + self._open(what))

    def _open(self, what: int) -> float:
        return float(self.sums[0, what]) + (0.0 if what == CALLS else self.unmarked)

    def add(self, origin: Origin, decided: dict[str, Decided], multiplier: float) -> None:
        """Symbols that move together are no more evidence than one, so their steps are summed at each time."""
        ts, places = np.unique(np.concatenate([own.ts for own in decided.values()]), return_inverse=True)
        each = np.hstack([self._steps(origin, symbol, own, multiplier) for symbol, own in decided.items()])
        steps = np.array([np.bincount(places, column, len(ts)) for column in each])
        days = np.unique(ts // _DAY_NS)
        self.days, self.day = self.days + int(np.sum(days > self.day)), max(self.day, int(days[-1]))
        numbers = np.maximum(ts // origin.block_ns, self.block)
        starts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 1))
        sums = np.add.reduceat(np.array([steps, steps**2]), starts, axis=2)
        for place, number in enumerate(numbers[starts].tolist()):
            if number > self.block:
                self._close()
            self.block, self.sums = number, self.sums + sums[:, :, place]

    def _close(self) -> None:
        """A block with no step says nothing, and counting it would pass a few trades for many."""
        for sequence, (total, variation) in zip(self.sequences, self.sums.T.tolist(), strict=True):
            if variation:
                sequence.add(total, variation)
        self.blocks += bool(self.sums.any())
        self.sums = np.zeros((2, 3))

    def _steps(self, origin: Origin, symbol: str, own: Decided, multiplier: float) -> np.ndarray:
        """A market's trend is no skill, so the mean call and the mean position so far are taken out."""
        trail, count, horizon = self.trails.setdefault(symbol, _Trail()), len(own.ts), origin.horizon
        scores, mids = np.append(trail.scores, own.score), np.append(trail.mids, own.mid)
        calls, moves = direction_calls(scores, mids, origin.median_score, horizon)
        called = trail.calls + np.arange(1, len(calls) + 1)
        mean_calls = (trail.call_sum + calls.cumsum()) / called
        held = trail.position_sum + own.position.cumsum()
        mean_positions = held / (trail.decisions + np.arange(1, count + 1))
        changes = np.nan_to_num(np.diff(mids, prepend=mids[0])[-count:])
        steps = np.zeros((3, count))
        steps[CALLS, count - len(calls) :] = (calls - mean_calls) * moves
        steps[PROFIT], steps[EXCESS] = own.profit, own.profit - mean_positions * changes * multiplier
        if not trail.decisions:  # a position that is carried into the period made this profit before it
            steps[[PROFIT, EXCESS], 0] = 0
        self.moves += int(np.count_nonzero(moves))
        self.trails[symbol] = _Trail(
            scores[-horizon:],
            mids[-horizon:],
            trail.calls + len(calls),
            trail.call_sum + float(calls.sum()),
            trail.decisions + count,
            trail.position_sum + float(own.position.sum()),
        )
        return steps
