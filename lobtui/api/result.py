"""A run, as Python callers see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lobtui.errors import InputError
from lobtui.jobs import process
from lobtui.sessions import folders
from lobtui.sessions.folders import Run

if TYPE_CHECKING:  # the heavy imports wait until they are needed, since the command line starts here too
    import polars as pl


@dataclass(frozen=True)
class Result:
    """A run, which may still be going."""

    run: Run

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def status(self) -> str:
        return self.run.glance().status

    def stop(self) -> None:
        process.stop(self.run)

    def wait(self) -> Result:
        """Wait for the run to end, and raise its error if it ends with one."""
        process.require_success(process.follow(self.run))
        return self

    @property
    def summary(self) -> dict[str, Any]:
        """What `lobtui run --json` prints."""
        return self.run.result().summary()

    @property
    def verdict(self) -> dict[str, Any]:
        return self.run.result().verdict.to_json()

    def predictions(self) -> pl.DataFrame:
        return self._table("predictions")

    def trades(self) -> pl.DataFrame:
        return self._table("fills")

    def round_trips(self) -> pl.DataFrame:
        """Each strategy's fills, gathered from holding nothing to holding nothing again."""
        from lobtui.backtest import round_trips

        return round_trips.read(folders.winner_of(self.run))

    def orders(self) -> pl.DataFrame:
        """Every order, where the study's orders may rest."""
        return self._table("orders")

    def parents(self) -> pl.DataFrame:
        """Each parent order of a `schedule`, and what it cost under each strategy."""
        return self._table("parents")

    def equity(self) -> pl.DataFrame:
        """Each strategy's return so far at each rung, thinned to its highs and lows."""
        return self._table("equity")

    def _table(self, name: str) -> pl.DataFrame:
        import polars as pl

        if not (paths := folders.winner_of(self.run).table_files(name)):
            raise InputError(f"Run {self.id} is {self.status}, and has no {name}.")
        return pl.read_parquet(paths, glob=False, hive_partitioning=False)
