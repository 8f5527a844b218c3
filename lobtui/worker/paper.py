"""Paper trading, in a worker. It may go on for weeks, so it takes no place in the queue of runs."""

from pathlib import Path

from lobtui import files, plugins
from lobtui.paper.trading import execute
from lobtui.pipeline.context import RunContext
from lobtui.results.run import Headline
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.workspace import Workspace


def trade(workspace: Workspace, run: Run, plugin_files: list[Path]) -> Headline:
    plugins.load(plugin_files)
    study = toml.parse(files.read_text(run.study_file))
    return execute(RunContext(workspace, run, study, False, plugin_files)).headline
