"""What a run was asked to do, as its `request.json` holds it."""

from dataclasses import dataclass, field
from typing import Any

FORMAT = 1  # of all the JSON files in a run's folder


@dataclass(frozen=True)
class Retest:
    """How a run tests an earlier run's models on later rows."""

    fitted_on: list[dict[str, Any]]  # the parts that the earlier run read
    data: dict[str, Any]  # the `data` table of its study
    dev: bool  # whether it was made with --dev
    symbols: list[str]  # that are tested
    start_ns: int
    start_seq: int
    tunings: dict[str, dict[str, float]] = field(default_factory=dict)  # that are kept, by model
    picked: bool = False  # whether the user chose the graded model, in place of the validation rows


@dataclass(frozen=True)
class Request:
    """What a run was asked to do, beyond its study."""

    parts: list[dict[str, Any]]  # the versions of the days that it reads: id, symbol, date, origin
    dev: bool = False
    parent: str | None = None
    plugins: list[str] = field(default_factory=list)  # names only; a stored run never says what code to load
    format: int = FORMAT
    tried: int = 0  # the trials of the sweep that this run came from
    spent: list[list[int]] = field(default_factory=list)  # the spans of time in which they validated
    graded: str = ""  # the model that the sweep ranked, which the verdict must be about
    sealed_from: str | None = None  # the holdout's date when the run was made
    tuned: list[dict[str, float]] = field(default_factory=list)  # what was tuned in the run that this one reprices
    settled: list[str] = field(default_factory=list)  # the `auto` keys, with the values that the data gave them
    retest: Retest | None = None

    def __post_init__(self) -> None:
        if isinstance(self.retest, dict):  # as it is stored
            object.__setattr__(self, "retest", Retest(**self.retest))

    @property
    def is_picked(self) -> bool:
        return bool(self.retest and self.retest.picked)

    @property
    def part_ids(self) -> list[str]:
        return [part["id"] for part in self.parts]
