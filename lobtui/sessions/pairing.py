"""A paired test of two finished runs' predictions, on the rows that both scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.errors import unknown
from lobtui.metrics import bootstrap, scores
from lobtui.metrics.grouping import tally
from lobtui.results.models import Split
from lobtui.results.run import RunResult
from lobtui.results.understanding import PairedAuc, Pairing
from lobtui.sessions.folders import Run

Contender = tuple[Run, str | None]  # a run, and its model if not the graded one
_KEY = ["symbol", "date", "seq", "ts"]
_JOINED_ROWS = 2**21


class _Side(NamedTuple):
    run: Run
    result: RunResult
    model: str

    @classmethod
    def of(cls, run: Run, model: str | None) -> "_Side":
        result = run.finished_result()
        if model and model not in result.models:
            raise unknown(f"model of run {run.id} named", model, result.models)
        return cls(run, result, model or result.graded)

    def labelled(self, split: Split) -> pl.LazyFrame:
        """The model's score and the label's direction, by row."""
        sign = pl.col("move_bps").sign()
        if self.result.details.classes:
            sign = pl.col("label").replace_strict({"loss": -1, "const": 0, "gain": 1})
        rows = pl.scan_parquet(self.run.table("predictions"), glob=False).filter(model=self.model, split=split)
        return rows.select(*_KEY, "score", sign=sign.cast(pl.Int8)).drop_nulls("sign")


def is_testable(run: Run) -> bool:
    """Whether it is a finished run of a study, which has scored rows."""
    state = run.glance()
    return state.status == "finished" and state.about.is_run and run.has_results()


def against_first(contenders: Sequence[Contender]) -> list[Pairing]:
    """Of those that have finished, each against the first."""
    finished = [(run, model) for run, model in contenders if is_testable(run)]
    return [pair(contender, finished[0]) for contender in finished[1:]]


def pair(contender: Contender, against: Contender) -> Pairing:
    """By direction AUC, which has one scale for every label. If either is a dev run, on validation rows."""
    ours, theirs = _Side.of(*contender), _Side.of(*against)
    split: Split = "validation" if ours.result.dev or theirs.result.dev else "test"
    own, other = ours.labelled(split), theirs.labelled(split)
    own_days, other_days = (rows.group_by("date").len().collect(engine="streaming") for rows in (own, other))
    counts = own_days["len"].sum(), other_days["len"].sum()
    shared, notes, tests = _shared(own, other, pl.concat([own_days, other_days])), [], []
    if shared.is_empty():
        notes.append(f"They share no {split} row, so they cannot be tested against each other.")
    else:
        if shared.height < max(counts):
            notes.append(
                f"Their {split} rows differ: they have {counts[0]:,} and {counts[1]:,}, and only the "
                f"{shared.height:,} that they share are compared."
            )
        labels = {theirs.run.id: "sign_against"}
        if differing := int((shared["sign"] != shared["sign_against"]).sum()):
            labels[ours.run.id] = "sign"
            notes.append(
                f"Their labels differ on {differing:,} of the {shared.height:,} shared rows, so both are scored on "
                "each run's labels, which favour that run."
            )
        blocks = _blocks(shared, split, [ours, theirs])
        tests = [_test(shared, run, shared[column].to_numpy(), blocks) for run, column in labels.items()]
        if blocks is None:
            notes.append("Runs of 0.2.0 did not keep their bootstrap blocks. For an interval, `reprice` one of them.")
        elif not all(test.difference for test in tests):
            notes.append(f"An interval needs rises and falls in {bootstrap.MIN_BLOCKS} independent blocks of time.")
    names = {"run": ours.run.id, "model": ours.model, "against_run": theirs.run.id, "against_model": theirs.model}
    return Pairing(**names, split=split, rows=shared.height, tests=tests, notes=notes)


def _shared(own: pl.LazyFrame, other: pl.LazyFrame, days: pl.DataFrame) -> pl.DataFrame:
    """The rows that both have, joined a few days at a time. `days` counts their rows by date."""
    batch = pl.col("len").cast(pl.Int64).cum_sum() // _JOINED_ROWS
    days = days.group_by("date").sum().sort("date").with_columns(batch=batch)
    spans = [pl.col("date").is_between(each["date"][0], each["date"][-1]) for each in days.partition_by("batch")]
    joins = (own.filter(span).join(other.filter(span), _KEY, suffix="_against") for span in spans or [pl.lit(False)])
    return pl.concat([join.drop("symbol", "date", "seq").collect() for join in joins])


def _blocks(shared: pl.DataFrame, split: Split, sides: list[_Side]) -> np.ndarray | None:
    """Number the rows by the longer of the two runs' bootstrap blocks, which suit the longer horizon."""
    ts = shared["ts"].cast(pl.Int64).to_numpy()
    starts = [side.result.details.block_starts_ns for side in sides if side.result.split == split]
    numbered = [np.searchsorted(own, ts, side="right").astype(np.int32) for own in starts if own]
    return min(numbered, key=lambda blocks: np.count_nonzero(tally(blocks)), default=None)


def _test(shared: pl.DataFrame, labels_of: str, signs: np.ndarray, blocks: np.ndarray | None) -> PairedAuc:
    own, other = shared["score"].to_numpy(), shared["score_against"].to_numpy()
    return PairedAuc(
        labels_of=labels_of,
        auc=scores.direction_auc(signs, own),
        against_auc=scores.direction_auc(signs, other),
        difference=None if blocks is None else bootstrap.direction_auc(signs, own, blocks, other),
    )
