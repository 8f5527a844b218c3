"""One run, from its request to its result."""

from lobtui.data import catalog
from lobtui.dataset.prepared import Dataset
from lobtui.errors import LeakError
from lobtui.events.types import Prepared, Started
from lobtui.monitoring.profile import save_profile
from lobtui.pipeline import looks, preparing, results, tables
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.executing import work_parents
from lobtui.pipeline.grading import grade
from lobtui.pipeline.results import Evaluation
from lobtui.pipeline.trading import trader_for
from lobtui.pipeline.walk_forward import walk_forward
from lobtui.results.run import RunResult
from lobtui.training import factory


def execute(context: RunContext) -> RunResult:
    """Save the run's result, and return it."""
    run, study = context.run, context.study
    run.log(Started(factory.device_name(study.train.device)))
    run.discard_result()  # of a worker that was killed at the very end
    request = run.request()
    pool = catalog.for_run(context.workspace, request.parts, request.sealed_from, context.dev)
    try:
        with preparing.prepare(context.workspace, pool, study, run.signals, context.stage, request=request) as dataset:
            result = _research(context, dataset)
    except LeakError as error:
        run.save_result(results.leak_result(context, error))
        raise
    run.save_result(result)
    return result


def _research(context: RunContext, dataset: Dataset) -> RunResult:
    counts = Prepared(dataset.row_counts(), dataset.class_counts(context.dev))
    context.run.log(counts)
    if settled := context.run.request().settled:
        context.remark(f"Chosen for this data: {' '.join(settled)}")
    for remark in preparing.remarks(dataset) + looks.holdout_remarks(context, dataset) + looks.ledger_remarks(context):
        context.remark(remark)
    trader = trader_for(context, dataset)
    looks.record_validation(context, dataset, context.run.signals)
    walk = looks.record_look(context, dataset, walk_forward(context, dataset, trader))
    backtests = trader.trade(walk.scored, walk.graded) if trader and trader.for_profit else None
    executions = work_parents(context, trader, walk.scored, walk.graded) if trader and not backtests else None

    context.stage("verdict")
    evaluation = Evaluation(dataset, walk, backtests, executions)
    verdict = grade(evaluation, context.run.request())
    tables.write_predictions(context.run, dataset, walk)
    fitted = [dataset.folds[0].train, dataset.folds[0].validation]
    save_profile(context.run, dataset.source, fitted, walk.scored, round(dataset.horizon_samples))
    if backtests:
        tables.write_trading(context.run, backtests, walk.graded)
    if executions:
        tables.write_executions(context.run, executions)
    return results.run_result(context, evaluation, counts, verdict)
