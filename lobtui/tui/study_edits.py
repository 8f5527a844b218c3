"""The dialogs that change one key of the current study, sweep it, or add a model."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.text import Text

from lobtui import plugins
from lobtui.charts.style import plain
from lobtui.data.store import Pool
from lobtui.dataset import features
from lobtui.errors import InputError
from lobtui.study import models, suggestions, toml
from lobtui.study.fields import Key
from lobtui.study.groups import AUTO, BAR_GROUPS, BOOK_GROUPS
from lobtui.study.schema import Study
from lobtui.study.trials import Plan
from lobtui.tui.symbols import SymbolChoice
from lobtui.tui.widgets.checklist import ChooseSeveral
from lobtui.tui.widgets.dialogs import Ask, Choose

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation


def edit(app: "Workstation", key: Key) -> None:
    """Turn a switch over, or open the dialog that suits the key."""
    study, change = app.draft.study(), partial(_change, app, key.name)
    if key.name == "only":
        rows = {name: ["" if name == model.kind else model.kind] for name, model in study.models.items()}
        app.push_screen(ChooseSeveral("The models to fit", rows, key.value or rows, partial(_keep_models, app)))
    elif key.name == "features.groups":
        app.push_screen(ChooseSeveral("Feature groups", _groups(study), key.value, partial(_keep_groups, app)))
    elif key.name == "data.symbols" and app.session.held:
        _choose_symbols(app, app.session.held)
    elif len(key.choices) == 2:
        change(key.choices[key.value == key.choices[0]])
    elif key.choices:
        _choose(app, key.name, dict.fromkeys(key.choices, ""), change)
    else:
        root = app.session.workspace.root if key.name.endswith(".file") else None
        app.push_screen(Ask(key.name, change, toml.as_setting(key.value), key.help, paths_from=root))


def _change(app: "Workstation", name: str, value: Any) -> None:
    # A horizon is in samples or in time, so giving one unsets the other.
    other = {"label.horizon": "label.horizon_ms=", "label.horizon_ms": "label.horizon="}.get(name) if value else None
    app.draft.change(f"{name}={toml.as_setting(value)}", *filter(None, [other]))


def unset(app: "Workstation", key: Key) -> None:
    """Stop sweeping a key, or else give it its default."""
    if key.name in app.draft.study().sweep:
        app.draft.change(f"sweep.{key.name}=")
    else:
        _change(app, key.name, key.default if key.name == "features.groups" else None)


def _keep_models(app: "Workstation", names: list[str]) -> None:
    if not names:
        raise InputError("A study needs at least one model.")
    _change(app, "only", [] if set(names) == set(app.draft.study().models) else names)


def _keep_groups(app: "Workstation", names: list[str]) -> None:
    before = [name for name in app.draft.study().features.groups if name in names]  # their order is the columns'
    _change(app, "features.groups", list(dict.fromkeys([*before, *names])))


def _groups(study: Study) -> dict[str, list[str]]:
    offered = {"book": [*BOOK_GROUPS], "any": [*BAR_GROUPS, *BOOK_GROUPS]}.get(study.data.kind, [*BAR_GROUPS])
    rows = {AUTO: ["The best groups that the data can give."]}
    for name in [*offered, *plugins.FEATURES]:
        bars = study.data.kind != "book" and name in BAR_GROUPS
        rows[name] = [" ".join((features.group(name, bars).__doc__ or "").split())]
    return rows | {
        name: ["There is no such group for this data."] for name in study.features.groups if name not in rows
    }


def _choose_symbols(app: "Workstation", pool: Pool) -> None:
    choice = SymbolChoice.of(app.session.workspace, pool, app.draft.study().data)
    app.push_screen(
        ChooseSeveral("Symbols", choice.rows, choice.ticked, lambda ticked: app.draft.change(choice.setting(ticked)))
    )


def _choose(app: "Workstation", heading: str, options: dict[str, str], chosen: Callable[[str], object]) -> None:
    lines = (
        (name, Text.assemble(plain(f"{name:<17} "), plain(about, app.style.muted))) for name, about in options.items()
    )
    app.push_screen(Choose(heading, lines), app.guarded(lambda name: name and chosen(name)))


def sweep(app: "Workstation", key: Key) -> None:
    draft, study = app.draft, app.draft.study()
    values = study.sweep.get(key.name) or suggestions.values(study, key)
    if not values and key.name == "data.symbols" and app.session.held:
        values = list(SymbolChoice.of(app.session.workspace, app.session.held, study.data).rows)

    def accept(text: str) -> None:
        setting = f"sweep.{key.name}={text}"
        if text:
            Plan(draft.changed(setting)).check()
        draft.change(setting)

    # Text is quoted, so that the symbol 7203 is not read as a number.
    quoted = isinstance(values, list) and any(isinstance(value, str) and not value.isidentifier() for value in values)
    typed = toml.flatten(study)[f"sweep.{key.name}"] if isinstance(values, dict) else _listed(values, quoted)
    about = "Values between commas, or a range such as {low = 1, high = 20, count = 5}. With none, it is not swept."
    app.push_screen(Ask(f"Sweep {key.name}", accept, typed, about))


def _listed(values: Any, quoted: bool) -> str:
    if quoted or not isinstance(values, list) or any(isinstance(value, list) for value in values):
        return json.dumps(values, ensure_ascii=False)
    return ", ".join(map(toml.as_setting, values))


def add_model(app: "Workstation") -> None:
    study = app.draft.study()

    def add(kind: str) -> None:
        name = next(name for n in range(1, 1000) if (name := kind if n == 1 else f"{kind}{n}") not in study.models)
        needed = {"signal": "sql=(bid_sz_1 - ask_sz_1) / (bid_sz_1 + ask_sz_1)"}.get(kind)
        settings = (
            [f"kind={kind}", *filter(None, [needed])] if kind in models.KINDS else ["kind=plugin", f"network={kind}"]
        )
        kept = [f"only={toml.as_setting([*study.only, name])}"] if study.only else []
        app.draft.change(*(f"models.{name}.{setting}" for setting in settings), *kept)

    kinds = [
        name
        for name, kind in models.KINDS.items()
        if study.label.predicts in kind.predicts
        and name != "plugin"
        and (study.label.kind == "values" or not issubclass(kind, models.Forecaster))
    ]
    _choose(app, "Add a model", dict.fromkeys(kinds, "") | dict.fromkeys(plugins.NETWORKS, "from a plugin"), add)
