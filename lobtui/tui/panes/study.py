from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.events import DescendantFocus
from textual.timer import Timer
from textual.widgets import Static, TextArea

from lobtui import files, plugins
from lobtui.charts import preview as preview_charts
from lobtui.charts.style import plain
from lobtui.dataset import features, preview
from lobtui.errors import InputError, explain
from lobtui.jobs import tasks
from lobtui.study import fields, models, toml
from lobtui.study.fields import Key
from lobtui.study.groups import AUTO, BAR_GROUPS, BOOK_GROUPS
from lobtui.study.schema import Study
from lobtui.text import printable, slug
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Ask, Choose, Confirm, unless_replacing
from lobtui.tui.widgets.editor import Editor
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture

_WIDE = 140
_FIRST = ("features", "label", "models", "samples", "data", "split", "train", "backtest")


@dataclass(frozen=True)
class Entry:
    """A line of the form. A toggle is one member of a list, such as a feature group."""

    key: Key
    toggle: str | None = None
    help: str = ""


class StudyPane(Pane):
    """The study that ctrl+r launches, as a form and as TOML. A change to either shows in the other.

    The preview reads training rows only. In dev mode a run is evaluated on validation rows, and the test rows stay
    untouched until you confirm it.
    """

    VIEWS = ("Form", "Preview", "TOML")
    BINDINGS = [
        Binding("v", "view(1)", "View"),
        Binding("enter,space", "edit", "Change"),
        Binding("o", "open", "Open"),
        Binding("a", "add", "Add model"),
        Binding("d", "dev", "Dev"),
        Binding("s", "save", "Save"),
        Binding("y", "copy", "Copy the command line", show=False),
        Binding("escape", "leave", "Form"),
    ]
    _timer: Timer | None = None
    _previewed: object = None

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._entries: dict[str, Entry] = {}
        self._parameters: dict[str, dict[str, int]] = {}

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        with Horizontal():
            yield ItemTable[str](show_header=False)
            yield Picture()
            yield Editor("toml")
        yield Static(id="key-help")
        yield Static(id="command")

    @property
    def form(self) -> ItemTable[str]:
        return self.query_one(ItemTable)

    def focus_main(self) -> None:
        self.query_one(Horizontal).children[self.VIEWS.index(self.view)].focus()

    def applies(self, action: str) -> bool:
        return {"leave": self.view != "Form", "edit": self.view == "Form"}.get(action, True)

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        """Make the focused view the current one. Where all three are shown, a click or Tab moves between them."""
        self.view = self.VIEWS[self.query_one(Horizontal).children.index(event.widget)]
        self.refresh_bindings()

    def action_leave(self) -> None:
        self.switch("Form")

    def subject(self) -> object:
        return self.app.draft.text, self.app.draft.dev, self.app.draft.source

    def draw(self) -> None:
        draft, editor = self.app.draft, self.query_one(Editor)
        for view, widget in zip(self.VIEWS, self.query_one(Horizontal).children, strict=True):
            widget.display = view == self.view or self.size.width >= _WIDE
        if editor.text != printable(draft.text):
            editor.load_text(printable(draft.text))
        mode = (
            Text("dev: validation rows only", self.style.good)
            if draft.dev
            else Text("scores the test rows", self.style.muted)
        )
        self.show_views(plain(draft.base.name, "bold"), mode)
        try:
            study = draft.study()
        except InputError as error:
            self.set_text("#command", plain(" ".join(str(error).split()), self.style.bad))
            return
        self._entries = {f"{entry.key.name} {entry.toggle}": entry for entry in _entries(study)}
        self.form.fill(["key", "value"], list(self._entries), [self._cells(entry) for entry in self._entries.values()])
        self.set_text("#command", plain(f"$ {draft.command()}".replace("\n", " "), self.style.series[0]))
        self._explain()
        previewed = study, self.style, self.app.session.sealed_from
        if self.query_one(Picture).display and previewed != self._previewed:
            self._previewed = previewed
            self.query_one(Picture).show(self.empty("Reading the training rows..."))
            if self._timer:
                self._timer.stop()
            self._timer = self.set_timer(0.2, partial(self._preview, study))

    def _cells(self, entry: Entry) -> list[Text]:
        key = entry.key
        if entry.toggle:
            on = entry.toggle in key.value or (key.name == "only" and not key.value)
            name = "model" if key.name == "only" else "feature group"
            return [
                plain(f"{name} {entry.toggle}", "bold" if on else ""),
                Text("[x]" if on else "[ ]", self.style.good if on else self.style.muted),
            ]
        value = " ".join(toml.as_setting(key.value).split())
        changed = key.value != key.default
        return [
            plain(key.name, "bold" if changed else ""),
            plain(value[:40] or "-", self.style.series[1] if changed else self.style.muted),
        ]

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        if entry := self._entries.get(self.form.current or ""):
            choices = f" ({', '.join(map(toml.as_setting, entry.key.choices))})" if entry.key.choices else ""
            self.set_text("#key-help", plain((entry.help or entry.key.help) + choices, self.style.muted))

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        if event.text_area.text != printable(self.app.draft.text):
            self.app.draft.text = event.text_area.text

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("edit")

    def _change(self, key: str, value: Any) -> None:
        self.app.draft.change(f"{key}={toml.as_setting(value)}")
        self.sync()

    def action_edit(self) -> None:
        study, entry = self.app.draft.study(), self._entries[self.form.current or ""]
        key = entry.key
        if entry.toggle:
            members = list(study.models) if key.name == "only" and not key.value else key.value
            members = (
                [name for name in members if name != entry.toggle]
                if entry.toggle in members
                else [*members, entry.toggle]
            )
            if key.name == "only" and not members:
                raise InputError("A study needs at least one model.")
            self._change(key.name, [] if set(members) == set(study.models) else members)
        elif len(key.choices) == 2:
            self._change(key.name, key.choices[key.value == key.choices[0]])
        elif key.choices:
            self._choose(key.name, dict.fromkeys(key.choices, ""), partial(self._change, key.name))
        elif "\n" in str(key.value):
            self.switch("TOML")
        else:
            self.app.push_screen(Ask(key.name, partial(self._change, key.name), toml.as_setting(key.value), key.help))

    def _choose(self, heading: str, options: dict[str, str], chosen: Any) -> None:
        lines = (
            (name, Text.assemble(plain(f"{name:<17} "), plain(about, self.style.muted)))
            for name, about in options.items()
        )
        self.app.push_screen(Choose(heading, lines), self.app.guarded(lambda name: name and chosen(name)))

    def action_open(self) -> None:
        named = toml.named(self.app.session.workspace)
        self._choose("Open a study", {name: toml.summary(path) for name, path in named.items()}, self.app.open_study)

    def action_add(self) -> None:
        study = self.app.draft.study()

        def add(kind: str) -> None:
            name = next(name for n in range(1, 1000) if (name := kind if n == 1 else f"{kind}{n}") not in study.models)
            needed = {"signal": "sql=(bid_sz_1 - ask_sz_1) / (bid_sz_1 + ask_sz_1)"}.get(kind)
            settings = (
                [f"kind={kind}", *filter(None, [needed])]
                if kind in models.KINDS
                else ["kind=plugin", f"network={kind}"]
            )
            kept = [f"only={toml.as_setting([*study.only, name])}"] if study.only else []
            self.app.draft.change(*(f"models.{name}.{setting}" for setting in settings), *kept)

        kinds = [
            name
            for name, kind in models.KINDS.items()
            if study.label.predicts in kind.predicts
            and name != "plugin"
            and (study.label.kind == "values" or not issubclass(kind, models.Forecaster))
        ]
        self._choose("Add a model", dict.fromkeys(kinds, "") | dict.fromkeys(plugins.NETWORKS, "from a plugin"), add)

    def action_dev(self) -> None:
        self.app.draft.dev = not self.app.draft.dev
        self.sync()

    def action_copy(self) -> None:
        self.app.copy(self.app.draft.command())

    def action_save(self) -> None:
        draft = self.app.draft

        def accept(name: str) -> Confirm | None:
            path = self.app.session.workspace.studies / f"{slug(name.removesuffix('.toml'))}.toml"

            def save() -> None:
                files.write_text(path, toml.dump_changes(draft.study().model_copy(update={"name": path.stem})))
                self.app.open_study(path.stem)
                self.app.tell(f"Saved {path}")

            return unless_replacing(path, save)

        self.app.push_screen(Ask("Save the study as", accept, f"my-{draft.study().name}".replace("my-my-", "my-")))

    def _preview(self, study: Study) -> None:
        picture, session = self.query_one(Picture), self.app.session

        def read() -> preview.Preview:
            return preview.preview(session.workspace, self.app.pool(), study)

        def failed(error: Exception) -> None:
            picture.show(self.empty(explain(error)[0]))

        def show(found: preview.Preview) -> None:
            networks = repr((study.kept_models, found.shape))
            picture.show(preview_charts.study(self.style, found, self._parameters.get(networks)))

            def count() -> preview.Preview:  # in a worker, since it takes torch
                self._parameters[networks] = tasks.count_parameters(
                    session.workspace, found.study, found.shape, session.plugins, self.app.while_wanted
                )
                return found

            if networks not in self._parameters:
                self.background("preview", count, show, failed)

        if self.app.live:
            self.background("preview", read, show, failed)
        else:
            picture.show(self.empty("A replay has no data to preview."))


def _entries(study: Study) -> list[Entry]:
    entries = []
    for key in fields.keys_of(study):
        if key.name == "features.groups":
            offered = {"book": [*BOOK_GROUPS], "any": [*BAR_GROUPS, *BOOK_GROUPS]}.get(study.data.kind, [*BAR_GROUPS])
            entries.append(Entry(key, AUTO, "The best groups that the data can give."))
            for name in dict.fromkeys([*offered, *plugins.FEATURES, *(name for name in key.value if name != AUTO)]):
                bars, known = study.data.kind != "book" and name in BAR_GROUPS, name in (*offered, *plugins.FEATURES)
                about = (features.group(name, bars).__doc__ or "") if known else "There is no such group for this data."
                entries.append(Entry(key, name, " ".join(about.split())))
        elif key.name == "only":
            entries += [
                Entry(key, name, f"Whether to fit this {model.kind} model.") for name, model in study.models.items()
            ]
        else:
            entries.append(Entry(key))

    def place(entry: Entry) -> int:
        section = "models" if entry.key.name in ("only", "seeds") else entry.key.name.partition(".")[0]
        return _FIRST.index(section) if section in _FIRST else len(_FIRST)

    return sorted(entries, key=place)
