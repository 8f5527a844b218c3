"""Choosing the rows on which a finished run's model is tried again."""

from dataclasses import dataclass, replace

import polars as pl

from lobtui.data import catalog
from lobtui.data.store import Part, Pool
from lobtui.dataset import selection
from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@dataclass(frozen=True)
class Fitted:
    """What a finished run's last models were fitted and tuned on."""

    parts: list[Part]  # all that the run sampled
    until_ns: int  # from this time on, they have seen nothing

    def saw(self, part: Part) -> bool:
        """Whether some of a part's rows are among them. Simulated data that shares a name is not the same data."""
        return part.first_ts_ns < self.until_ns and any(
            own.token == part.token
            if own.simulated or part.simulated
            else own.symbol == part.symbol and own.first_ts_ns <= part.last_ts_ns and part.first_ts_ns <= own.last_ts_ns
            for own in self.parts
        )


def fitted(workspace: Workspace, run: Run, study: Study) -> Fitted:
    """A --dev run counts its test rows too, which are kept for `confirm`."""
    request = run.request()
    parts = selection.sampled(catalog.requested(workspace, request.parts), study.data).parts
    if request.dev:
        return Fitted(parts, max(part.last_ts_ns for part in parts) + 1)
    tested = pl.scan_parquet(run.table("predictions"), glob=False).filter(split="test")
    last_fold = tested.filter(pl.col("fold") == pl.col("fold").max())
    return Fitted(parts, last_fold.select(pl.col("ts").min().cast(pl.Int64)).collect().item())


def for_other_rows(study: Study, symbols: list[str]) -> Study:
    """The study without its choice of days, and on these symbols, or with none on all."""
    data = study.data.model_copy(update={"symbols": symbols, "start": None, "end": None})
    return study.model_copy(update={"data": data})


def from_time(pool: Pool, start_ns: int) -> Pool:
    """Leave out the days of a book that end before a time. Bars stay, since their features look back across days."""
    if not any(part.last_ts_ns >= start_ns for part in pool.parts):
        raise InputError("There are no rows after those that the model was fitted on.")
    return replace(pool, parts=[part for part in pool.parts if part.kind != "book" or part.last_ts_ns >= start_ns])
