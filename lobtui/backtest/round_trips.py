"""A run's fills, gathered into round trips. sql/views/round_trips.sql says what one is."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from lobtui import files, resources
from lobtui.data import sql
from lobtui.data.store import Store
from lobtui.errors import InputError
from lobtui.results.assumptions import MULTIPLIER
from lobtui.sessions import settings, views
from lobtui.sessions.folders import Run
from lobtui.text import sql_string
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

VIEW = "round_trips"
COLUMNS = (
    dict.fromkeys(("run", "strategy", "symbol"), "VARCHAR")
    | {"date": "DATE", "seq": "BIGINT", "ts": "TIMESTAMP_NS"}
    | {"exit_date": "DATE", "exit_seq": "BIGINT", "exit_ts": "TIMESTAMP_NS", "held_s": "DOUBLE", "side": "TINYINT"}
    | dict.fromkeys(("quantity", "entry_price", "exit_price"), "DOUBLE")
    | {"fills": "BIGINT", "fee": "DOUBLE", "pnl": "DOUBLE", "bps": "DOUBLE"}
)


def multiplier(run: Run) -> float:
    """What a point of the price is worth for each unit held. Raises for a run that has no round trips."""
    result = run.result()
    if getattr(result, "execution", None):
        raise InputError(f"Run {run.id} works parent orders, which it never closes, so it has no round trips.")
    if not run.has_table("fills"):
        raise InputError(f"Run {run.id} has no backtest.")
    if not (assumptions := result.verdict.assumptions):  # 0.2.0 listed none
        stated = settings.of_run(run).get("backtest.multiplier")
        return float(stated) if stated and _may_be_futures(run) else 1.0
    return next((each.number for each in assumptions if each.name == MULTIPLIER and each.number), 1.0)


def _may_be_futures(run: Run) -> bool:
    """0.2.0 took the multiplier from the study, and ignored it on other data. The data may have been removed since."""
    ids, store = set(run.request().part_ids), Store(Workspace(run.session.folder.parents[1]).store)
    found = {part.instrument for part in store.versions() if part.id in ids}
    return "futures" in found if found else not run.glance().about.simulated


def view(runs: Iterable[Run]) -> tuple[str, list[Path]]:
    """The SELECT of these runs' round trips, and the files that it reads."""
    fills = {}
    for run in runs:
        with views.passing_over():
            fills[run.table("fills")] = multiplier(run)
    return select(fills) if fills else sql.empty(COLUMNS), list(fills)


def select(fills: dict[Path, float]) -> str:
    """The SELECT of the round trips in these files of fills, each with its multiplier."""
    selects = []
    for each in sorted(set(fills.values())):
        source = sql.read_parquet([path for path, own in fills.items() if own == each], ", union_by_name = true")
        selects.append(f"SELECT *, file_row_number AS number, {each}::DOUBLE AS multiplier FROM {source}")
    numbered = " UNION ALL BY NAME ".join(selects)
    gathered = files.read_text(resources.bundled("sql") / "views" / "round_trips.sql")
    return f"WITH numbered_fills AS ({numbered}) FROM ({gathered})"


def read(run: Run, strategy: str | None = None) -> "pl.DataFrame":
    """The round trips of one strategy or of all, each in the order of entry."""
    query = select({run.table("fills"): multiplier(run)})
    chosen = "true" if strategy is None else f"strategy = {sql_string(strategy)}"
    with sql.blank() as connection, sql.reporting(query):
        return connection.sql(f"{query} WHERE {chosen} ORDER BY strategy, ts, symbol, exit_ts").pl()
