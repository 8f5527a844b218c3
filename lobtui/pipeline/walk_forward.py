"""Going through the folds: fit, predict, tune the trading and choose a model, each on what came before."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions, joined
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.fitting import FoldFitter, fit_together
from lobtui.pipeline.importance import Importance, permutation_importance
from lobtui.pipeline.trading import Trader
from lobtui.results.models import FitFacts, Split

STITCHED = "chosen"  # the name of the graded model where the folds chose different ones


@dataclass(frozen=True, eq=False)
class Walk:
    """What the folds gave."""

    split: Split  # the one that is graded
    scored: Predictions  # on that split
    validation: Predictions  # the first fold's. Later folds validate on earlier test rows
    facts: dict[str, FitFacts]
    importances: dict[str, Importance]
    alone: dict[str, np.ndarray]  # on the scored rows, the outputs of models that were fitted on each symbol alone
    graded: str
    candidates: list[str]  # the models that might have been
    choices: list[str]  # the model that was best on each fold's validation rows
    looks: int = 0
    seen: int = 0  # under `dev`, the configurations that have already been scored on the test rows
    left_out: int = 0  # test rows on which the sweep that chose this study had validated

    @property
    def splits(self) -> dict[Split, Predictions]:
        return {"validation": self.validation, self.split: self.scored}


def walk_forward(context: RunContext, dataset: Dataset, trader: Trader | None) -> Walk:
    """Under `dev` only the first fold is fitted, and its validation rows are the ones scored."""
    study = dataset.study
    fitters = deque(FoldFitter(context, dataset, index) for index in range(1 if context.dev else len(dataset.folds)))
    fit_together(fitters)
    validation = fitters[0].predict(fitters[0].fold.validation)
    importances = {name: permutation_importance(fitters[0], name, validation) for name in study.feature_models}
    learners = [name for name in fitters[0].models if study.split.per_symbol and not study.kept_models[name].baseline]
    candidates = _candidates(context, dataset)
    scored, facts, alone, choices = [], [], [], []
    while fitters:
        fitter = fitters.popleft()  # and let go of, with its models
        if len(candidates) > 1 or (trader and trader.tunes):
            own = fitter.predict(fitter.fold.validation) if fitter.index else validation
            nets = trader.tune(own) if trader else {}
            choices.append(_best(own, candidates, nets))
        else:
            choices.append(candidates[0])
        scored.append(validation if context.dev else fitter.predict(fitter.fold.test))
        alone.append({name: fitter.predict_alone(name, scored[-1].rows) for name in learners})
        facts.append(fitter.facts)
    order = np.argsort(np.concatenate([each.rows for each in scored])) if learners else slice(None)
    walk = Walk(
        split="validation" if context.dev else "test",
        scored=joined(scored),
        validation=validation,
        facts={name: _summed([fold[name] for fold in facts]) for name in study.kept_models},
        importances=importances,
        alone={name: np.concatenate([fold[name] for fold in alone])[order] for name in learners},
        graded=choices[0],
        candidates=candidates,
        choices=choices,
    )
    return _stitched(walk, trader) if len(set(choices)) > 1 else walk


def _candidates(context: RunContext, dataset: Dataset) -> list[str]:
    """The models that may be graded. A constant predictor is what they are measured against, so it is not one."""
    if ranked := context.run.request().graded:
        return [ranked]
    models = dataset.study.kept_models
    return dataset.study.agents or [name for name, model in models.items() if not model.is_reference] or list(models)


def _best(validation: Predictions, names: list[str], nets: dict[str, float]) -> str:
    def merit(name: str) -> float:
        target = validation[name].target
        scores = target.main_scores(validation.truth, validation[name].outputs)
        return target.merit(scores.model_copy(update={"net": nets.get(name)}))

    return max(names, key=merit) if len(names) > 1 else names[0]


def _stitched(walk: Walk, trader: Trader | None) -> Walk:
    name = STITCHED
    while name in walk.facts:
        name += "_"
    if trader:
        trader.stitch(name, walk.choices)
    return replace(
        walk,
        graded=name,
        scored=walk.scored.stitched(name, walk.choices),
        validation=walk.validation.stitched(name, walk.choices),
        facts=walk.facts | {name: FitFacts(train_seconds=0, steps=0)},
    )


def _summed(folds: list[FitFacts]) -> FitFacts:
    """The first fold's facts, with the time and steps of all."""
    totals = {"train_seconds": sum(each.train_seconds for each in folds), "steps": sum(each.steps for each in folds)}
    return folds[0].model_copy(update=totals)
