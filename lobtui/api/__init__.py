"""lobtui from Python.

>>> from lobtui import api
>>> lab = api.open(".")
>>> lab.sql("SELECT symbol, avg(spread) FROM book GROUP BY ALL")
>>> result = lab.run("quickstart", {"label.horizon": 5}, dev=True)
>>> result.verdict["grade"], result.predictions()
"""

from pathlib import Path

from lobtui.api.arguments import Paths, as_paths
from lobtui.api.lab import Lab
from lobtui.api.result import Result
from lobtui.plugins import feature, network, strategy
from lobtui.workspace import Workspace

__all__ = ["Lab", "Result", "feature", "network", "open", "strategy"]


def open(workspace: Path | str | None = None, plugins: Paths = ()) -> Lab:
    """The workspace in this folder, or in $LOBTUI_WORKSPACE, or in the current one."""
    return Lab(Workspace.locate(workspace), as_paths(plugins))
