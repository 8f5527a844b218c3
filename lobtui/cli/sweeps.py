"""The command for sweeps."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
