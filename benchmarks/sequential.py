"""False alarms and power of a paper run's verdict, when it is read after every block.

A false alarm is a lower bound above zero at any of the looks, in a world whose mean is zero.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.harness import real_data
from lobtui.audit.skill import SCORE_LEVEL
from lobtui.audit.verdict import LEVEL
from lobtui.metrics.sequential import ConfidenceSequence
from lobtui.monitoring.accounts import Decided
from lobtui.monitoring.evidence import CALLS, PROFIT, Evidence
from tests.monitoring.test_monitor import ORIGIN

STEPS = 20  # in a block
World = Callable[[np.random.Generator, int], np.ndarray]  # gives blocks × steps, with a mean of zero


def autocorrelated(correlation: float) -> World:
    """Fat-tailed blocks that follow the block before, and whose steps show nothing of it."""

    def world(rng: np.random.Generator, blocks: int) -> np.ndarray:
        values = lfilter([1], [1, -correlation], rng.standard_t(3, blocks + 100))[100:]
        return np.repeat(values[:, None] / STEPS, STEPS, axis=1)

    return world


def clustered(rng: np.random.Generator, blocks: int) -> np.ndarray:
    return np.exp(lfilter([0.3], [1, -0.95], rng.normal(size=blocks)))[:, None] * rng.standard_t(4, (blocks, STEPS))


def taking_gains(rng: np.random.Generator, blocks: int) -> np.ndarray:
    """It stops at the first gain of each block, and sits on its losses: four blocks in five win."""
    steps = rng.choice([-1.0, 1.0], (blocks, STEPS))
    return steps * (np.maximum.accumulate(steps.cumsum(axis=1) - steps, axis=1) < 1)


def crashes(rng: np.random.Generator, blocks: int) -> np.ndarray:
    """A steady gain that is given back in one step, once in 50 blocks, under noise of the same variance."""
    jumps = rng.random((blocks, STEPS)) < 1 / (50 * STEPS)
    return rng.normal(size=jumps.shape) + (1 / (50 * STEPS) - jumps) * np.sqrt(50 * STEPS)


WORLDS: dict[str, World] = {
    "Gaussian": lambda rng, blocks: rng.normal(size=(blocks, STEPS)),
    "fat tails (t, 3)": lambda rng, blocks: rng.standard_t(3, (blocks, 1)),
    "clustered volatility": clustered,
    "autocorrelation 0.5": autocorrelated(0.5),
    "autocorrelation 0.8": autocorrelated(0.8),
    "takes gains, sits on losses": taking_gains,
    "rare crashes": crashes,
}


def first_alarm(steps: np.ndarray, level: float) -> int | None:
    """The number of blocks after which the lower bound is first above zero."""
    sequence = ConfidenceSequence()
    for total, variation in zip(steps.sum(axis=1).tolist(), (steps**2).sum(axis=1).tolist(), strict=True):
        sequence.add(total, variation)
        if (bounds := sequence.bounds(level)) and bounds[0] > 0:
            return sequence.count
    return None


def alarms(world: World, level: float, trials: int, blocks: int, edge: float = 0) -> list[int]:
    """`edge` is a block's mean, in its standard deviations."""
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        steps = world(rng, blocks)
        found.append(first_alarm(steps + edge * steps.sum(axis=1).std() / steps.shape[1], level))
    return [count for count in found if count]


def naive_alarms(trials: int, blocks: int) -> float:
    """The share of Gaussian worlds in which an ordinary t-test, read as often, passes the level of skill."""
    values, n = np.random.default_rng(0).normal(size=(trials, blocks)), np.arange(1, blocks + 1)
    means, squares = values.cumsum(axis=1) / n, (values**2).cumsum(axis=1) / n
    return float((means * np.sqrt(n - 1) > 2 * np.sqrt(np.abs(squares - means**2)))[:, 19:].any(axis=1).mean())


class Watched(ConfidenceSequence):
    alarmed = False

    def add(self, value: float, variation: float = 0.0) -> None:
        super().add(value, variation)
        self.alarmed |= (self.bounds(SCORE_LEVEL) or (0, 0))[0] > 0


def real_alarms(share: str, trials: int) -> np.ndarray:
    """False alarms of skill and of profit, from slow scores that know nothing, on 20 days of real prices."""
    rows = pl.read_parquet(real_data() / "ashare" / f"{share}.parquet").head(80_000)
    rows = rows.filter(pl.col("ask_price_1") > 0, pl.col("bid_price_1") > 0)
    ts, mid = rows["time"].dt.epoch("ns").to_numpy(), ((rows["ask_price_1"] + rows["bid_price_1"]) / 2).to_numpy()
    origin, rng = replace(ORIGIN, horizon=10, sample_ns=3 * 10**9), np.random.default_rng(0)
    found = np.zeros(2, int)
    for _ in range(trials):
        score = lfilter([1], [1, -0.999], rng.normal(size=len(ts)))
        position, evidence = np.append(0, np.sign(score[:-1])), Evidence(sequences=[Watched() for _ in range(3)])
        evidence.add(origin, {share: Decided(ts, mid, score, position, position * np.diff(mid, prepend=mid[0]))}, 1)
        found += [evidence.sequences[what].alarmed for what in (CALLS, PROFIT)]
    return found


def main() -> None:
    trials, blocks = 1000, 1000
    print(f"{trials:,} worlds of {blocks:,} blocks. An ordinary t-test at 2.5%: {naive_alarms(trials, blocks):.1%}")
    for name, world in WORLDS.items():
        skill, profit = (len(alarms(world, level, trials, blocks)) / trials for level in (SCORE_LEVEL, LEVEL))
        found = alarms(world, LEVEL, 100, blocks, edge=0.25)
        print(
            f"{name:<28} false alarms {skill:5.1%} at {SCORE_LEVEL:.1%}, {profit:5.1%} at {LEVEL:.1%}; an edge of 0.25 "
            f"is found in {len(found)}%, at a median of {np.median(found or [np.nan]):.0f} blocks",
            flush=True,
        )
    skill, profit = sum(real_alarms(share, 50) for share in ("CN2", "CN3", "CN4", "CN7"))
    print(f"Real prices, 200 trials at {SCORE_LEVEL:.1%}: {skill} false alarms of skill, and {profit} of profit")
