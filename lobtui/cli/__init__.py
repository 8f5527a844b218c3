"""The command line. Results go to stdout and progress to stderr. Commands import what they need when they run."""

import atexit
import difflib
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from lobtui import __version__, resources
from lobtui.errors import explain, unknown
from lobtui.text import printable

_MODULES = (
    "workstation",
    "data",
    "holdout",
    "repair",
    "feeds",
    "research",
    "sweeps",
    "paper",
    "runs",
    "results",
    "doctor",
)
_WAIT_FOR_A_RUN = {"run", "resume", "confirm", "reprice", "sweep", "paper"}


def commands(modules: Sequence[str] = _MODULES) -> dict[str, Callable[..., None]]:
    tables = (resources.load(f"{__name__}.{module}:COMMANDS") for module in modules)
    return {name: command for table in tables for name, command in table.items()}


def _version(asked: bool) -> None:
    if asked:
        print(f"lobtui {__version__}")
        raise typer.Exit


def _main(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Is this edge real, and could I trade it? `lobtui [PATH...]` opens the workstation."""


def _with_command(arguments: list[str]) -> list[str]:
    """Put the command first. No command means `open`, and a `--workspace` before the command moves after it."""
    lead = 2 if arguments[:1] in (["--workspace"], ["-w"]) else int("".join(arguments[:1]).startswith("--workspace="))
    options, rest = arguments[:lead], arguments[lead:]
    if rest and rest[0] in commands():
        return [rest[0], *options, *rest[1:]]
    if rest and rest[0] in ("-h", "--help", "--version"):
        return rest
    if rest and rest[0].isalpha() and not Path(rest[0]).exists():
        raise unknown("command or path", rest[0], difflib.get_close_matches(rest[0], commands()) or commands())
    return ["open", *arguments]


def invoke(arguments: list[str], exits: bool = False) -> object:
    """Run a command. Only that one is built, since the workstation's first paint waits on it."""
    arguments = _with_command(arguments)
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_main)
    known = commands(_MODULES[:1] if arguments[0] == "open" else _MODULES)
    for name in arguments[:1] if arguments[0] in known else known:
        app.command(name)(known[name])
    return app(arguments, prog_name="lobtui", standalone_mode=exits)


def _allow_any_text() -> None:
    """Read arguments and paths as UTF-8 in an ASCII locale too, and print ? for what the terminal cannot show."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:  # Python settles this as it starts
        environment = {"PYTHONIOENCODING": "ascii"} | dict(os.environ) | {"PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], environment)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.encoding.lower().startswith("utf"):
        sys.stdout.reconfigure(errors="replace")


def _start_worker_ahead(arguments: list[str]) -> None:
    """For a command that will wait for a run. Its worker then loads while this process reads the store."""
    if _WAIT_FOR_A_RUN.intersection(arguments[:3]) and not {"--detach", "--help", "-h"}.intersection(arguments):
        from lobtui.jobs import workers

        workers.start_ahead()


def _skip_last_collections() -> None:
    """Python otherwise goes through every library's objects several times as it ends."""
    if "triton" not in sys.modules:  # which would print those that are left as leaks
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """The one place where an error becomes a message and an exit status."""
    if arguments is None:
        _allow_any_text()
        os.environ.update(resources.thread_limits())
        _start_worker_ahead(sys.argv[1:])
        atexit.register(_skip_last_collections)
    try:
        try:
            invoke(sys.argv[1:] if arguments is None else arguments, exits=True)
        finally:
            sys.stdout.flush()  # a closed pipe would otherwise be met at exit, where Python prints it
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or flushing at exit fails again
        sys.exit(1)
    except Exception as error:
        if os.environ.get("LOBTUI_DEBUG"):
            raise
        message, exit_code = explain(error)
        print(f"lobtui: {printable(message)}", file=sys.stderr)
        sys.exit(exit_code)
