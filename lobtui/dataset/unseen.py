"""Choosing the rows on which a finished run's models are tried again."""

from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from lobtui.data import catalog, intervals
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part, Pool, shown
from lobtui.dataset import markets, selection
from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


def known_between(part: Part) -> tuple[int, int]:
    """When a part's first and last rows are known. A bar is at its close, which is at most its length later."""
    length_ns = intervals.length_ns(part.interval) if part.interval else 0
    return part.first_ts_ns + bool(length_ns), part.last_ts_ns + length_ns


@dataclass(frozen=True)
class Fitted:
    """What a finished run's last models were fitted and tuned on."""

    study: Study
    pool: Pool  # all that the run read
    until_ns: int  # from this time on, they have seen nothing
    until_seq: int = 0  # but for rows of that very time before this one

    @property
    def parts(self) -> list[Part]:
        return selection.sampled(self.pool, self.study.data).parts

    @property
    def symbols(self) -> list[str]:
        return sorted({part.symbol for part in self.parts})

    def saw_any(self, parts: list[Part]) -> bool:
        """Whether some of these rows are among them. Simulated data that shares a name is not the same data."""
        own = self.parts
        tokens = {part.token for part in own}
        firsts = {part.symbol: part.first_ts_ns for part in sorted(own, key=lambda part: -part.first_ts_ns)}
        return any(
            part.token in tokens if part.simulated else part.last_ts_ns >= firsts.get(part.symbol, 2**63)
            for part in parts
            if part.first_ts_ns < self.until_ns
        )


def fitted(workspace: Workspace, run: Run, study: Study) -> Fitted:
    """A --dev run counts its test rows too, which are kept for `confirm`."""
    request = run.request()
    pool = catalog.requested(workspace, request.parts)
    if request.dev:
        read = catalog.for_run(workspace, request.parts, request.sealed_from, dev=True)  # not under today's seal
        parts = selection.sampled(read, study.data).parts
        return Fitted(study, pool, max(known_between(part)[1] for part in parts) + 1)
    tested = pl.scan_parquet(run.table("predictions"), glob=False).filter(split="test")
    last_fold = tested.filter(pl.col("fold") == pl.col("fold").max())
    first = last_fold.select(pl.col("ts").cast(pl.Int64), "seq", pl.col("symbol").n_unique()).bottom_k(
        1, by=["ts", "seq"]
    )
    ts_ns, seq, symbols = first.collect().row(0)
    return Fitted(study, pool, ts_ns, seq if symbols == 1 and study.samples.tied_rows else 0)


@dataclass(frozen=True)
class Unseen:
    """Rows to try the models on."""

    study: Study  # with these rows in place of its own choice
    pool: Pool  # them, what comes before them that features look back on, and what else the study reads
    start_ns: int  # earlier rows only warm the features
    start_seq: int = 0  # and so do those of that time before this row

    @property
    def sampled(self) -> Pool:
        return selection.sampled(self.pool, self.study.data)

    @property
    def symbols(self) -> list[str]:
        return sorted({part.symbol for part in self.sampled.parts})

    @property
    def traded_symbols(self) -> list[str]:
        """Those that have rows from the start on."""
        return sorted({part.symbol for part in self.sampled.parts if known_between(part)[1] >= self.start_ns})

    @property
    def first_date(self) -> str:
        """Of the first decision, at the venue."""
        first = min(self.sampled.parts, key=lambda part: part.first_ts_ns)
        return max(first.date, str(datetime.fromtimestamp(self.start_ns // 10**9, ZoneInfo(first.timezone)).date()))

    def describe(self) -> str:
        last = max(part.last_date for part in self.sampled.parts)
        return selection.describe(self.sampled, "", [min(self.first_date, last), last])


def later(fitted: Fitted, pool: Pool) -> Unseen | None:
    """A pool's rows of the run's symbols that come after those that it was fitted on, if there are any."""
    own = {(part.kind, part.symbol) for part in fitted.parts}
    held = [part for part in pool.parts if (part.kind, part.symbol) in own]
    if not any(known_between(part)[1] >= fitted.until_ns for part in held):
        return None
    return _from(fitted, fitted.until_ns, with_symbols(fitted.study, sorted({part.symbol for part in held})), pool)


def given(workspace: Workspace, fitted: Fitted, data: Pool) -> Unseen:
    """All of this data, but for rows that the models were fitted on, unless it has no others."""
    study = with_symbols(fitted.study, [], from_start=False)
    parts = selection.sampled(data, study.data).parts
    _require_same_market(workspace, fitted, parts)
    first_ns, end_ns = min(known_between(part)[0] for part in parts), max(known_between(part)[1] for part in parts)
    start_ns = fitted.until_ns if fitted.saw_any(parts) and end_ns >= fitted.until_ns else first_ns
    study = with_symbols(fitted.study, sorted({part.symbol for part in parts}), start_ns >= fitted.until_ns)
    if start_ns >= fitted.until_ns and fitted.pool.store == data.store:  # what its features look back on
        ids = {part.id for part in data.parts}
        earlier = [part for part in fitted.pool.parts if part.first_ts_ns < first_ns and part.id not in ids]
        data = replace(data, parts=shown([*earlier, *data.parts]))
    return _from(fitted, start_ns, study, data)


def skips_since(since_ns: int, fitted: Fitted, rows: Unseen, stored: Pool) -> bool:
    """Whether these rows leave out stored ones of their symbols or the run's, between a time and their own end."""
    parts = rows.sampled.parts
    own = {(part.kind, part.interval, part.symbol) for part in [*fitted.parts, *parts]}
    taken, end_ns = {part.id for part in parts}, max(part.last_ts_ns for part in parts)
    return any(
        (part.kind, part.interval, part.symbol) in own and part.first_ts_ns <= end_ns and part.last_ts_ns > since_ns
        for part in stored.parts
        if part.id not in taken
    )


def _require_same_market(workspace: Workspace, fitted: Fitted, parts: list[Part]) -> None:
    """The run's costs and rules would be wrong in another. Simulated data is in no real market."""
    real, own = ([part for part in each if not part.simulated] for each in (parts, fitted.parts))
    for market in markets.markets(workspace, replace(fitted.pool, parts=[*real, *own])) if own else ():
        if set(market.symbols).isdisjoint(fitted.symbols):
            raise InputError(
                f"{market.symbols[0]} is in another market ({market.venue}) than the run's {fitted.symbols[0]}, whose "
                "costs and rules it would be traded under. If it is the same, state its --venue with `lobtui data`."
            )


def with_symbols(study: Study, symbols: list[str], from_start: bool = True) -> Study:
    """The study on these symbols, or with none on all, and with no last day. Its first is kept if `from_start`."""
    changes = {"symbols": symbols, "end": None} | ({} if from_start else {"start": None})
    return study.model_copy(update={"data": study.data.model_copy(update=changes)})


def _from(fitted: Fitted, start_ns: int, study: Study, pool: Pool) -> Unseen:
    """Leave out the days of a book that nothing after the start looks back on."""
    pool = selection.needed(pool, study)
    if not selection.interval(selection.sampled(pool, study.data), study.data):
        kept, firsts_ns = [], dict[str, int]()
        for part in reversed(pool.parts):
            runs_on = part.symbol in firsts_ns and firsts_ns[part.symbol] - part.last_ts_ns <= GAP_NS
            if part.kind != "book" or part.last_ts_ns >= start_ns or runs_on:
                kept.append(part)
                firsts_ns[part.symbol] = part.first_ts_ns
        pool = replace(pool, parts=kept[::-1])
        study = with_symbols(study, [symbol for symbol in study.data.symbols if symbol in firsts_ns])
    return Unseen(study, pool, start_ns, fitted.until_seq if start_ns == fitted.until_ns else 0)
