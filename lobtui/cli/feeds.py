"""Commands that use the network to get data."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
