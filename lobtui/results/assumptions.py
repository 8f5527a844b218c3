"""The facts that a backtest rests on, each with where it came from."""

from typing import Literal

from lobtui.results.base import JsonModel

Origin = Literal["file", "venue", "user", "guess"]
MULTIPLIER = "multiplier"  # the name of a future's, in currency for each point of its price


class Assumption(JsonModel):
    name: str
    value: str
    source: Origin
    number: float | None = None  # the value, where code reads it
    doubt: str = ""  # if the grade must stop at `unproven`: one sentence on why, with the option that settles it
