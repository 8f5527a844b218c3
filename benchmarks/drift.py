"""How often the drift warning fires: on a share's later days, on other shares, and with a feature's scale changed.

For each A-share, `quickstart` fits a logistic model on the first 20 days. Its windows are then checked on those days,
on the next 58, and on five days of each other share. Then each feature in turn is multiplied, on the later days.
"""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import real_data, scratch
from lobtui import api, files
from lobtui.dataset import scaling
from lobtui.dataset.sources import loading
from lobtui.jobs import process
from lobtui.monitoring.drift import DriftWatch
from lobtui.monitoring.profile import Profile, load_profile
from lobtui.study import toml
from tests.helpers import spawn_inline

SHARES, FITTED_DAYS, OTHER_DAYS, FACTORS = ("CN2", "CN3", "CN4", "CN7"), 20, 5, (0.01, 0.1, 10, 100)
DAY = pl.col("time").dt.date()


def days_of(share: str, first: int, count: int) -> pl.DataFrame:
    rows = pl.read_parquet(real_data() / "ashare" / f"{share}.parquet")
    days: list[date] = rows.select(DAY.unique().sort())["time"].to_list()
    return rows.filter(DAY.is_in(days[first : first + count]))


def cases(share: str) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "own days", days_of(share, 0, FITTED_DAYS)
    yield "later days", days_of(share, FITTED_DAYS, 58)
    for other in SHARES:
        if other != share:
            yield other, days_of(other, FITTED_DAYS, OTHER_DAYS)


def imported(folder: Path, rows: pl.DataFrame) -> api.Lab:
    folder.mkdir()
    rows.write_parquet(folder / "rows.parquet")
    lab = api.open(folder)
    lab.import_data(folder / "rows.parquet", venue="XSHG")
    return lab


def samples(lab: api.Lab, result: api.Result) -> np.ndarray:
    """The features of the workspace's rows, and last the run's score."""
    scores = lab.predict(result).select("date", "seq", "score")
    with loading.load(lab.workspace, lab.pool(), toml.parse(files.read_text(result.run.study_file))) as source:
        rows = source.with_window()
        own = source.keys(rows).join(scores, on=["date", "seq"], how="left", maintain_order="left")
        return np.column_stack([scaling.take(source.x, rows), own["score"]])


def checked(profile: Profile, values: np.ndarray) -> str:
    watch, named = DriftWatch(), set()
    for start in range(0, len(values), profile.window):
        watch.add(profile.ranges, profile.window, "", values[start : start + profile.window])
        named |= {drift.name for drift in watch.summary(profile.window).worst[:1]}
    return f"{watch.warned:3} of {watch.windows:3} windows  {', '.join(sorted(named)[:4])}"


def rescaled(profile: Profile, values: np.ndarray, factor: float) -> str:
    """Columns are judged apart, so all can be multiplied at once."""
    watch = DriftWatch()
    watch.add(profile.ranges, profile.window, "", factor * values[: 2 * profile.window])
    return f"{watch.summary(profile.window).drifting} of {values.shape[1]} columns are named after two windows"


def main() -> None:
    process.spawn = spawn_inline
    for share in SHARES:
        with scratch() as folder:
            lab = imported(folder / "fitted", days_of(share, 0, FITTED_DAYS))
            result = lab.run(settings={"only": "logistic", "backtest.enabled": False})
            profile = load_profile(result.run, "logistic")
            assert profile
            for number, (name, rows) in enumerate(cases(share)):
                values = samples(imported(folder / str(number), rows), result)
                print(f"{share} on {name:<14} {checked(profile, values)}", flush=True)
                for factor in FACTORS if name == "later days" else ():
                    print(f"{share} times {factor:<11g} {rescaled(profile, values, factor)}")
