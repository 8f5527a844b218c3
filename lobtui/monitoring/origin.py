"""What monitoring knows of the run whose model is traded."""

import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui import files
from lobtui.data.parts import LATE_NS, UNKNOWN_DELAY
from lobtui.dataset.sources.base import BLOCK_HORIZONS
from lobtui.monitoring.profile import Profile, load_profile
from lobtui.results.backtest import Performance
from lobtui.results.live import Period
from lobtui.sessions.folders import Run
from lobtui.sessions.paper import made_ns
from lobtui.study import toml

PERIODS: tuple[Period, ...] = ("seen", "later", "forward")
_SHORTEST_BLOCK_NS = 60 * 10**9
_CLOCK_ERROR_NS = 60 * 10**9
_SKIPS_FORWARD = (
    "It leaves out stored rows from after the model was made, so these may have been picked. Without --data, "
    "`lobtui paper` trades them all."
)


@dataclass(frozen=True)
class Origin:
    model: str
    timezone: str
    seen_until_ns: int  # the last time that it was trained, tuned or tested on
    made_ns: int
    horizon: int  # samples
    sample_ns: int  # the usual time from one sample to the next
    median_score: float
    mean_score: float
    mean_score_size: float
    decisions: int  # in its backtest
    backtest: Performance | None
    profile: Profile | None
    doubts: list[str]  # guesses that its backtest rests on, and whatever else rules out `tradable`
    simulated: bool  # whether the rows that are traded now are

    @classmethod
    def of(cls, run: Run, model: str, simulated: bool, skips_forward: bool = False) -> "Origin":
        result, label = run.finished_result(), toml.parse(files.read_text(run.study_file)).label
        scored = pl.scan_parquet(run.table("predictions"), glob=False).filter(model=model, split=result.split)
        ts, score = pl.col("ts").cast(pl.Int64), pl.col("score").fill_nan(None)
        gaps = ts.diff().over("symbol", "date").drop_nulls()
        bar_gaps = ts.diff().over("symbol").drop_nulls()
        last_ns, sample_ns, median, mean, size, decisions = (
            scored.select(
                ts.max().alias("last"),
                (bar_gaps.median() if result.details.interval else gaps.mean()).fill_null(1).clip(1).cast(pl.Int64),
                score.median().fill_null(0).alias("median"),
                score.mean().fill_null(0).alias("mean"),
                score.abs().mean().fill_null(0).alias("size"),
                pl.len(),
            )
            .collect()
            .row(0)
        )
        profile = load_profile(run, model)
        horizon_ms = max([label.horizon_ms or 0, *(each[-1] for each in result.horizons_ms.values())])
        horizon = max(round(horizon_ms * 1e6 / sample_ns), 1) if horizon_ms else label.horizon
        doubts = [each.doubt for each in result.verdict.assumptions if each.doubt]
        return cls(
            model=model,
            timezone=result.details.timezone,
            # The last labels reach past the last predictions.
            seen_until_ns=profile.last_ns if profile else last_ns + _block_ns(sample_ns, horizon),
            made_ns=made_ns(run),
            horizon=profile.horizon if profile else horizon,
            sample_ns=sample_ns,
            median_score=median,
            mean_score=mean,
            mean_score_size=size,
            decisions=decisions,
            backtest=result.backtests[model][result.final_rung] if model in result.backtests else None,
            profile=profile,
            doubts=[*doubts, _SKIPS_FORWARD] if skips_forward else doubts,
            simulated=simulated,
        )

    @property
    def block_ns(self) -> int:
        return _block_ns(self.sample_ns, self.horizon)

    def periods(self, ts: np.ndarray, delays_ns: np.ndarray) -> np.ndarray:
        """Each time's index in `PERIODS`.

        Simulated times, times that have not yet come, and rows that are not known to have come on time prove no order.
        """
        sent_ns, on_time = ts - delays_ns.clip(0), (delays_ns != UNKNOWN_DELAY) & (delays_ns <= LATE_NS)
        forward = on_time & (sent_ns > self.made_ns) & (ts < time.time_ns() + _CLOCK_ERROR_NS) & (not self.simulated)
        return np.where(sent_ns > self.seen_until_ns, 1 + forward, 0)


def _block_ns(sample_ns: int, horizon: int) -> int:
    """Long enough that few labels reach from one block into the next."""
    return max(sample_ns * (1 + BLOCK_HORIZONS // 2 * (horizon - 1)), _SHORTEST_BLOCK_NS)
