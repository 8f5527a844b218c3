"""Entering the scores that a run shows in the ledger, and counting its looks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lobtui.audit import ledger, validation_overlap
from lobtui.data import holdout
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources.base import Spans
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.walk_forward import Walk
from lobtui.sessions.model_folder import ModelFolder
from lobtui.study.networks import Network
from lobtui.study.schema import Study


def record_validation(context: RunContext, dataset: Dataset, signals: Path) -> None:
    """Call it before fitting, since validation scores show while a model trains."""
    spans = dataset.source.spans(dataset.folds[0].validation)
    # The last validation row may share its time with the first test row.
    spans = {key: [first, max(first, last - 1)] for key, (first, last) in spans.items()}
    ledger.record(context.workspace, _shown(context, dataset, signals), spans)


def record_look(context: RunContext, dataset: Dataset, walk: Walk) -> Walk:
    """Enter the scored test rows in the ledger, without those that a sweep has spent on choosing this study."""
    if context.dev:
        return replace(walk, seen=ledger.seen(context.workspace, _test_spans(context, dataset)))
    if spent := context.run.request().spent:
        keep = validation_overlap.unspent(dataset, walk.scored.rows, spent)
        alone = {name: outputs[keep] for name, outputs in walk.alone.items()}
        walk = replace(walk, scored=walk.scored.at(np.flatnonzero(keep)), alone=alone, left_out=int(np.sum(~keep)))
    models, spans = _shown(context, dataset, context.run.signals), dataset.source.spans(walk.scored.rows)
    ledger.record(context.workspace, models, spans)
    if context.run.request().is_picked:  # validation rows did not choose among its models, so each is a look
        models = _shown(context, dataset, context.run.signals, [walk.graded])
    return replace(walk, looks=ledger.count(context.workspace, models, spans))


def _shown(context: RunContext, dataset: Dataset, signals: Path, names: list[str] | None = None) -> ledger.Shown:
    """A constant predictor is no look."""
    study, source = dataset.study, dataset.source
    names = names or [name for name, own in study.kept_models.items() if not own.is_reference] or [*study.kept_models]
    return shown(study, names, source.groups, source.seal.date if source.seal else None, context.plugins, signals)


def shown_again(
    folder: ModelFolder, names: list[str], groups: dict[str, list[str]], plugins: Sequence[Path]
) -> ledger.Shown:
    """Fitted models as their run entered them, so that the same model on the same rows is no new look."""
    signals = folder.run.signals if folder.run else folder.path
    return shown(folder.study(), names, groups, folder.sealed_from, list(plugins), signals)


def shown(
    study: Study,
    names: list[str],
    groups: dict[str, list[str]],
    sealed_from: str | None,
    plugins: list[Path],
    signals: Path,
) -> ledger.Shown:
    """The configurations of these models. Each seed of an ensemble is one, since its own scores are shown."""
    models = set()
    for name in names:
        facts = {"groups": study.groups_of(name, groups), "holdout": sealed_from}
        if members := study.members_of(name):
            facts["members"] = sorted(
                ledger.model_configuration(study, own, {"groups": study.groups_of(own, groups)}, ()) for own in members
            )
        sources = [*plugins, *([signals / f"{name}.parquet"] if name in study.outside_signals else [])]
        versions = [study.model_copy(update={"seeds": 1})]
        if isinstance(study.kept_models[name], Network) or name in study.agents:
            versions = [
                study,
                *(study.model_copy(update={"seed": study.seed + k, "seeds": 1}) for k in range(study.seeds)),
            ]
        models |= {ledger.model_configuration(version, name, facts, sources) for version in versions}
    whole = ledger.configuration(study, [*plugins, *sorted(signals.glob("*.parquet"))])
    return ledger.Shown(whole, frozenset(models))


def _test_spans(context: RunContext, dataset: Dataset) -> Spans:
    """The rows that `confirm` would score. Sealed ones are not loaded, so all later times stand for them."""
    source = dataset.source
    if not source.seal:
        return source.spans(np.sort(np.concatenate([fold.test for fold in dataset.folds])))
    keys = [f"{symbol} " for symbol in source.symbols]
    if source.pool.simulated:
        keys = [part["id"] for part in context.run.request().parts if part["symbol"] in source.symbols]
    return {key: [int(source.ts.max()) + 1, ledger.END_OF_TIME] for key in keys}


def ledger_remarks(context: RunContext) -> list[str]:
    return [
        f"{path} is damaged, so it counts as looks at all rows. Running its study again mends it."
        for path in ledger.damaged(context.workspace)
    ]


def holdout_remarks(context: RunContext, dataset: Dataset) -> list[str]:
    """How the workspace's holdout bears on this run."""
    source, now = dataset.source, holdout.read(context.workspace)
    split, day = dataset.study.split, source.seal and source.seal.date
    found = list(now.breaches(max(source.dates[-1], day or "")))
    if day and not context.run.request().retest:
        use = "They were not read. `lobtui confirm` tests on them" if context.dev else "The test period starts there"
        found.append(f"{holdout.notice(day)} {use}.")
        found += [
            f"The holdout takes the place of split.{key}." for key in ("test_start", "rows") if getattr(split, key)
        ]
    if now.date and now.date != day and now.date <= source.dates[-1]:
        found.append(f"This run was set up before the rows from {now.date} on were sealed, and it reads them.")
    return found
