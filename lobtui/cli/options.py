"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DataKind = Literal["book", "bars", "series", "members", "sectors"]
WorkspaceDir = Annotated[
    Path | None,
    Option("--workspace", "-w", metavar="DIR", help="The workspace. Default: $LOBTUI_WORKSPACE, or this folder."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Detach = Annotated[bool, Option("--detach", help="Start the run and return at once.")]
Dev = Annotated[bool, Option("--dev", help="Evaluate on validation rows, and leave the test rows untouched.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's id, its last few characters, or `last`.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the study.")]
Data = Annotated[list[Path] | None, Option("--data", metavar="PATH", help="Import this, and use exactly it.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="Python file with your own models or features.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write to a .csv, .json or .parquet file.")
]
Where = Annotated[
    str, Option(metavar="SQL", help='A condition on the `runs` view, such as "label.horizon = 5 AND net > 0".')
]
