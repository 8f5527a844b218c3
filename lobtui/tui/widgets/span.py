"""A cursor on a time axis, and the part of the axis that is in view."""

from dataclasses import dataclass, replace
from typing import Self

_STEPS = 50  # to cross the view


@dataclass(frozen=True)
class Span:
    whole: tuple[float, float]
    shown: tuple[float, float]
    cursor: float
    least_step: float = 0

    @classmethod
    def over(cls, first: float, last: float, least_step: float = 0) -> Self:
        return cls((first, last), (first, last), last, least_step)

    def moved(self, steps: int) -> Self:
        (low, high), (first, last) = self.shown, self.whole
        cursor = min(max(self.cursor + steps * max((high - low) / _STEPS, self.least_step), first), last)
        return replace(self, cursor=cursor) if low <= cursor <= high else replace(self, cursor=cursor).zoomed(1)

    def zoomed(self, factor: float) -> Self:
        """About the cursor."""
        first, last = self.whole
        length = min(max((self.shown[1] - self.shown[0]) * factor, 1, 5 * self.least_step), last - first)
        low = min(max(self.cursor - length / 2, first), last - length)
        return replace(self, shown=(low, low + length))
