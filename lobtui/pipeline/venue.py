"""The terms that a study's data is traded under."""

import numpy as np

from lobtui.audit import leaks
from lobtui.backtest import terms
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.environment import Venue
from lobtui.backtest.market import bars_missed
from lobtui.data.store import Pool
from lobtui.dataset import prepared, scaling
from lobtui.dataset.samples import Samples
from lobtui.dataset.samples import load as samples_of
from lobtui.dataset.scaling import Rows
from lobtui.errors import InputError
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


def untradable(samples: Samples) -> str:
    """Why there can be no backtest, if there cannot."""
    if samples.recipe.normalised:
        return "FI-2010 has no times or real prices: its own rows and labels are used, and there is no backtest."
    return "A series is not a price that can be traded, so there is no backtest." * bool(
        samples.history and samples.history.is_series
    )


def rungs(samples: Samples) -> dict[str, terms.Terms]:
    settings, instruments = samples.recipe.study.backtest, {part.instrument for part in samples.pool.parts}
    if len(instruments) > 1:
        raise InputError(
            f"One backtest cannot mix {' and '.join(sorted(instruments))}. Choose data.symbols, or set "
            "backtest.enabled=false."
        )
    if samples.history:
        samples.require_positive("A backtest")
        if settings.execution == "passive":
            raise InputError("backtest.execution: passive orders need the queues of an order book, which bars lack.")
    return terms.ladder(settings, instruments.pop(), bars=samples.history is not None)


def for_agents(samples: Samples) -> Venue:
    if why := untradable(samples):
        raise InputError(f"An agent learns by trading. {why}")
    settings, net = samples.recipe.study.backtest, terms.crossing(list(rungs(samples).values())[-1])
    share = settings.capital / len(samples.symbols)
    return Venue(net, share, settings.allows_shorts, lambda rows: Decisions(samples, rows).days())


def assumptions(samples: Samples) -> str:
    study, settings = samples.recipe.study, samples.recipe.study.backtest
    if samples.history is None:
        return (
            f"{settings.latency_ms:g} ms of latency, {settings.execution} orders, capital of "
            f"{settings.capital:,.0f}, and a market that does not react to them"
        )
    missed = bars_missed(round(settings.latency_ms * 1e6), samples.history.length_ns)
    fills = (
        "that day's close"
        if study.data.decide_at
        else "the next close"
        if "open" in samples.history.lacking()
        else "the next open"
    )
    spread = (
        "the quoted spread" if "bid" not in samples.history.lacking() else f"{settings.slippage_bps:g} bp of slippage"
    )
    fee_bps = settings.taker_fees(samples.pool.parts[0].instrument, bars=True)[0]
    return f"fills of any size at {fills}{f' but {missed}' * bool(missed)}, {spread}, and a fee of {fee_bps:g} bp"


def practice(workspace: Workspace, pool: Pool, study: Study, split: str) -> tuple[Venue, Rows, np.ndarray]:
    """For an outside agent: the venue, the scaled features and the rows. Test rows are kept for runs."""
    if split not in ("train", "validation"):
        raise InputError(f"split is train or validation, not {split!r}.")
    with samples_of(workspace, pool, study) as found:
        leaks.check(found, pool)
        fold = prepared.prepare(found).folds[0]
        scaler, rows = scaling.fit(found.x, fold.train, study.features.clip)[0], getattr(fold, split)
        return for_agents(found), scaler(found.x[: rows[-1] + 1]), rows
