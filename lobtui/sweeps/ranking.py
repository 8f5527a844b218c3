"""A trial's score, from the first fold's validation rows alone."""

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError
from lobtui.metrics import bootstrap, scores
from lobtui.pipeline.fitting import FoldFitter
from lobtui.pipeline.trading import trader_for
from lobtui.results.backtest import NO_SIGNAL
from lobtui.study.sweep import Rank

Score = tuple[float, float]  # what ranks, and the estimate behind it
_SHORTER_BLOCKS = 4  # than the verdict's, since validation rows are few and this only orders trials


def best(fitter: FoldFitter, names: list[str], rank: Rank) -> tuple[Score, str]:
    """The best score among these models, and whose it is."""
    dataset, predicted = fitter.dataset, fitter.predict(fitter.fold.validation)
    if rank in ("net", "saving"):
        found = (_net if rank == "net" else _saving)(fitter, dataset, predicted)
    else:
        found = {name: _skill(dataset, predicted, name, rank) for name in names}
    scored = [(score, name) for name in names if (score := found[name]) and np.isfinite(score).all()]
    if not scored:
        raise InputError(
            "It cannot be ranked: its predictions are all the same, or too few validation rows moved for its "
            "horizon. Use more data, or raise split.validation."
        )
    return max(scored, key=lambda pair: pair[0])


def _skill(dataset: Dataset, predicted: Predictions, name: str, rank: Rank) -> Score | None:
    truth, known_part = predicted.truth, dataset.study.known_part_model
    if rank == "r2":
        r2 = dataset.target.main_scores(truth, predicted[name].outputs).r2
        return None if r2 is None else (r2, r2)
    # Where part of the label is known in advance, only the lead over that part counts, from 0.5.
    own, guess = predicted[name].signal, [predicted[known_part].signal] if known_part else []
    if rank == "direction_auc":
        aucs = [scores.direction_auc(truth.signs, each) for each in (own, *guess)]
        auc = None if aucs[0] is None else aucs[0] - sum((other or 0) - 0.5 for other in aucs[1:])
        return None if auc is None else (auc, auc)
    blocks = dataset.source.blocks(predicted.rows, dataset.horizon_samples / _SHORTER_BLOCKS)
    estimate, start = bootstrap.direction_auc(truth.signs, own, blocks, *guess), 0.5 * len(guess)
    # With no spread, a model that says nothing would have a bound that beats every weak one's.
    return (start + estimate.low, start + estimate.value) if estimate and np.ptp(own) else None


def _net(fitter: FoldFitter, dataset: Dataset, predicted: Predictions) -> dict[str, Score | None]:
    """A day's mean, so that a longer period does not win by its length."""
    trader = trader_for(fitter.context, dataset)
    if trader is None:
        raise InputError("It cannot be ranked by net return, since this data has no backtest.")
    trader.tune(predicted)
    traded, days = trader.trade(predicted), validation_days(dataset)
    return {name: (traded.final(name).total_return / days,) * 2 for name in predicted.models}


def validation_days(dataset: Dataset) -> float:
    """The length of the first fold's validation. A day that it shares counts by its part of that day's time."""
    source, rows = dataset.source, dataset.folds[0].validation
    used = [own for fold in dataset.folds for own in (fold.train, fold.validation, fold.test)]

    def ends_by_day(periods: list[np.ndarray]) -> pl.DataFrame:
        """The first and last time of each day's rows."""
        pieces = (period[own] for period in periods for own in spill.pieces(len(period)))
        times = (
            pl.DataFrame({"day": source.day[own], "first": source.ts[own], "last": source.ts[own]}) for own in pieces
        )
        ends = pl.min("first"), pl.max("last")
        return pl.concat(own.group_by("day").agg(ends) for own in times).group_by("day").agg(ends).sort("day")

    validated = ends_by_day([rows])
    shared = ends_by_day(used).join(validated, "day", how="semi", maintain_order="left")
    part, whole = ((days["last"] - days["first"]).to_numpy() for days in (validated, shared))
    shares = np.divide(part, whole, out=np.ones(len(whole)), where=whole > 0)  # a daily bar is its whole day
    return float(shares.sum()) or 1.0


def _saving(fitter: FoldFitter, dataset: Dataset, predicted: Predictions) -> dict[str, Score | None]:
    """In bp. A schedule's return is minus its shortfall."""
    trader = trader_for(fitter.context, dataset)
    if trader is None:
        raise InputError("It cannot be ranked by its saving, since this data has no backtest.")
    returns = trader.tune(predicted)
    return {name: ((returns[name] - returns[NO_SIGNAL]) * 1e4,) * 2 for name in predicted.models}
