"""Users' own models, features and strategies, which load only from a file named by `--plugin`."""

import hashlib
import math
import runpy
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lobtui.errors import InputError

Definition = TypeVar("Definition", bound=Callable[..., Any])
MAX_CANDIDATES = 1000  # combinations of a strategy's parameters


class UserStrategy(NamedTuple):
    function: Callable[..., Any]
    parameters: dict[str, list[float]]  # the values to try
    state: list[str]


STRATEGIES: dict[str, UserStrategy] = {}
NETWORKS: dict[str, Callable[..., Any]] = {}
FEATURES: dict[str, Callable[..., Any]] = {}
LOADED: list[Path] = []


def network(name: str) -> Callable[[Definition], Definition]:
    """Register a torch module, built as `Module(features, window, outputs, **options)`."""
    return lambda definition: _register(NETWORKS, name, definition)


def feature(name: str, look_back: int | None = None) -> Callable[[Definition], Definition]:
    """Register a feature group: a function from a `Context` to named polars expressions.

    It can stream if `look_back` says how many samples back, at most, it reads.
    """
    if look_back is not None and not (isinstance(look_back, int) and look_back >= 0):
        raise ValueError("look_back must be a whole number of samples, and not negative")

    def register(definition: Definition) -> Definition:
        vars(definition)["look_back"] = look_back
        return _register(FEATURES, name, definition)

    return register


def strategy(
    name: str, parameters: Mapping[str, float | Iterable[float]] | None = None, state: Sequence[str] = ()
) -> Callable[[Definition], Definition]:
    """Register an order strategy: a function `(now, orders, parameters, state)` that numba can compile.

    Of a parameter's several values, validation rows choose one. `state` names numbers that last from call to call.
    """
    if not isinstance(name, str):
        raise TypeError('a strategy needs a name, as in @api.strategy("mine")')
    tried = {
        key: [float(value) for value in (values if isinstance(values, Iterable) else [values])]
        for key, values in (parameters or {}).items()
    }
    remembered = list(dict.fromkeys(state.replace(",", " ").split() if isinstance(state, str) else state))
    if not all(key.isidentifier() for key in [*tried, *remembered]):
        raise ValueError("each parameter and each item of state needs a name that could be a variable's")
    if not all(math.isfinite(value) for values in tried.values() for value in values):
        raise ValueError("a parameter's values must be finite")
    if not 0 < math.prod(map(len, tried.values())) <= MAX_CANDIDATES:
        raise ValueError(f"the parameters must have between 1 and {MAX_CANDIDATES:,} combinations of values")

    def register(definition: Definition) -> Definition:
        STRATEGIES[name] = UserStrategy(getattr(definition, "py_func", definition), tried, remembered)  # or of @njit
        return definition

    return register


def _register(registry: dict[str, Callable[..., Any]], name: str, definition: Definition) -> Definition:
    registry[name] = definition
    return definition


def load(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.is_file():
            raise InputError(f"The plugin {path} does not exist.")
        try:
            runpy.run_path(str(path), run_name=f"lobtui_plugin_{path.stem}")
        except Exception as error:
            raise blame(error, path) or InputError(f"The plugin {path} failed: {error}") from None
        if path.absolute() not in LOADED:
            LOADED.append(path.absolute())


def fingerprint() -> str:
    """A hash of the plugins that this process has loaded."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in LOADED)).hexdigest()


def blame(error: Exception, path: Path) -> InputError | None:
    """The error as a fault of the plugin, if it passed through the plugin's code."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return InputError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") if lines else None
