"""A user's own order strategy, from `--plugin`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Any

import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from pydantic import ValidationError

from lobtui import plugins
from lobtui.backtest.execution import Execution
from lobtui.backtest.orders.interface import MAX_LEVELS, NOTHING, NOW, RAISED, Orders, OrderStrategy, Record, record
from lobtui.dataset.prepared import Dataset
from lobtui.errors import InputError, unknown
from lobtui.plugins import UserStrategy
from lobtui.results.backtest import Tuning
from lobtui.strategies.order_driven import OrderDriven

_ARGUMENTS = "(now, orders, parameters, state)"


class Plugin(OrderDriven):
    def __init__(self, dataset: Dataset, execution: Execution) -> None:
        super().__init__(dataset, execution)
        self._own = chosen(self.settings.plugin)
        self.order_strategy = compile_strategy(self._own)

    def tunings(self, has_signal: bool) -> Sequence[Tuning]:
        tried = self._own.parameters
        try:
            return [Tuning.model_validate(dict(zip(tried, own, strict=True))) for own in product(*tried.values())]
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise InputError(f"The strategy's parameter {name} has the name of a backtest key. Rename it.") from None

    def parameters(self, tuning: Tuning, fold: int, symbol: str) -> Mapping[str, float]:
        return tuning.to_json()


def chosen(name: str) -> UserStrategy:
    if not plugins.STRATEGIES:
        raise InputError("backtest.strategy: `plugin` needs a --plugin file with a function under @api.strategy.")
    if not name and len(plugins.STRATEGIES) > 1:
        raise InputError(f"Set backtest.plugin to one of the plugins' strategies: {', '.join(plugins.STRATEGIES)}.")
    if name and name not in plugins.STRATEGIES:
        raise unknown("strategy", name, list(plugins.STRATEGIES))
    return plugins.STRATEGIES[name or next(iter(plugins.STRATEGIES))]


def compile_strategy(own: UserStrategy) -> OrderStrategy:
    """Compile it now, with its indices checked, so that a mistake shows before any model is trained."""
    decide = numba.njit(own.function, boundscheck=True, error_model="numpy")

    def guarded(now: Record, orders: Orders, parameters: Record, state: Record) -> None:
        try:
            decide(now, orders, parameters, state)
        except Exception:  # it cannot pass through the simulator's call
            orders.outbox.fault = RAISED

    guarded.__name__ = own.function.__name__
    parameters, state = (record(" ".join(names)) if names else NOTHING for names in (own.parameters, own.state))
    strategy = OrderStrategy(guarded, parameters, state, cached=False)
    code = own.function.__code__
    if code.co_argcount != len(strategy.argument_types):
        raise InputError(f"{code.co_filename}, line {code.co_firstlineno}: a strategy takes {_ARGUMENTS}.")
    try:
        try:
            decide.compile(strategy.argument_types)
        except (NumbaError, KeyError):  # the depth is costly to copy, so only a strategy that reads it is shown it
            strategy = replace(strategy, levels=MAX_LEVELS)
            decide.compile(strategy.argument_types)
    except (NumbaError, UnsupportedBytecodeError, KeyError) as error:
        raise InputError(_explained(error, own.function)) from None
    return strategy


def _explained(error: Exception, function: Callable[..., Any]) -> str:
    """The cause in numba's long message, at the line of the plugin that it names."""
    code, text = function.__code__, re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = re.findall(rf'{re.escape(Path(code.co_filename).name)}(?: \(|", line )(\d+)', text)
    if isinstance(error, KeyError):  # how numba says that a record lacks a field
        known = ", ".join(NOW.names or ())
        cause = f"it has no field {text}. `now` has {known}; `parameters` and `state` have what @api.strategy names"
    elif method := re.search(r"Resolution failure.*?BoundFunction\(.*?'(\w+)'\) for Orders", text, re.DOTALL):
        cause = f"orders.{method[1]} takes ({', '.join(list(signature(getattr(Orders, method[1])).parameters)[1:])})"
    else:
        first = next((line for line in text.splitlines() if line.strip() and not line.startswith("Failed in")), text)
        cause = re.sub(r" of type Orders\(.*", " of orders", first).strip().rstrip(".:")[:300]
        cause += ". It may use numbers, numpy, and functions under @numba.njit"
    where = f"{code.co_filename}, line {lines[0] if lines else code.co_firstlineno}"
    return f"{where}: numba cannot compile the strategy {function.__name__}: {cause}."
