from functools import partial
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.events import DescendantFocus
from textual.timer import Timer
from textual.widgets import Static, TextArea

from lobtui.charts import preview as preview_charts
from lobtui.charts.style import plain
from lobtui.data.store import Pool
from lobtui.dataset import markets, preview, selection
from lobtui.errors import InputError, explain
from lobtui.jobs import tasks
from lobtui.study import toml
from lobtui.study.fields import Key
from lobtui.study.schema import Study
from lobtui.study.trials import is_sweepable
from lobtui.text import printable
from lobtui.tui import saving, study_edits, study_picker
from lobtui.tui.panes.base import Pane
from lobtui.tui.study_form import UNFOLDED, Row, StudyForm
from lobtui.tui.widgets.dialogs import Ask, Choose
from lobtui.tui.widgets.editor import Editor
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

_WIDE = 140
_FROM_FILE = "/"  # in the picker, where no study can have this name


class StudyPane(Pane):
    """The study that ctrl+r launches, as a form and as TOML. A change to either shows in the other.

    The form hides the keys that could change nothing for this study and its data. A search finds them too, and says
    what they are for. The preview reads training rows only. In dev mode a run is evaluated on validation rows, and the
    test rows stay untouched until you confirm it.

    Until edits are saved or launched, they are kept in studies/unsaved-SESSION.toml, in case the terminal drops.
    """

    VIEWS = ("Form", "Preview", "TOML")
    BINDINGS = [
        Binding("v", "view(1)", "View"),
        Binding("enter,space", "edit", "Change", tooltip="the key, or fold the section", show=False),
        Binding("w", "sweep", "Sweep", tooltip="this key"),
        Binding("x", "unset", "Unset", tooltip="this key, or stop sweeping it"),
        Binding("o", "open", "Open", tooltip="another study"),
        Binding("a", "add", "Add", tooltip="a model"),
        Binding("d", "dev", "Dev", tooltip="mode, on or off"),
        Binding("s", "save", "Save"),
        Binding("y", "copy", "Copy the command line", show=False),
        Binding("escape", "leave", "Form"),
    ]
    LIVE_ONLY = ("open", "save")
    _timer: Timer | None = None
    _previewed: object = None
    _form: StudyForm | None = None  # of the last text that was valid
    _valid = False
    _searching = False
    _in_editor: str | None = None  # the draft's text, as it was last given to the editor or taken from it
    _origins: frozenset[bool] | None = None

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._unfolded = set(UNFOLDED)
        self._parameters: dict[str, dict[str, int]] = {}

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        with Horizontal():
            yield titled(ItemTable[Row](show_header=False), "Form")
            yield titled(Picture(), "Preview")
            yield titled(Editor("toml"), "TOML")
        yield Static(id="key-help")
        yield Static(id="command")

    @property
    def table(self) -> ItemTable[Row]:
        return self.query_one(ItemTable)

    @property
    def _key(self) -> Key | None:
        row = self.table.current
        return self._form.keys.get(row.key) if self._form and row else None

    def focus_main(self) -> None:
        self.query_one(Horizontal).children[self.VIEWS.index(self.view)].focus()

    def applies(self, action: str) -> bool:
        key = self._key if self.view == "Form" and self._valid else None
        swept = bool(key and self._form and key.name in self._form.study.sweep)
        when = {
            "leave": self.view != "Form",
            "edit": self.view == "Form" and self._valid,
            "sweep": key is not None and is_sweepable(key.name),
            "unset": key is not None and (swept or key.value != key.default),
        }
        return when.get(action, self._valid or action not in ("add", "save", "copy"))

    def origins(self) -> frozenset[bool]:
        if not self.app.live:
            return super().origins()
        return self.app.session.origins if self._origins is None else self._origins

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        """Make the focused view the current one. Where all three are shown, a click or Tab moves between them."""
        self.view = self.VIEWS[self.query_one(Horizontal).children.index(event.widget)]
        self.refresh_bindings()

    def action_leave(self) -> None:
        self.switch("Form")

    def subject(self) -> object:
        draft = self.app.draft
        return draft.text, draft.kept, draft.dev, draft.source, self.app.session.held

    def draw(self) -> None:
        draft, is_wide = self.app.draft, self.size.width >= _WIDE
        for view, widget in zip(self.VIEWS, self.query_one(Horizontal).children, strict=True):
            widget.display = view == self.view or is_wide
            widget.set_class(is_wide, "titled")  # alone, it is named by the line of views
        if draft.text != self._in_editor:  # the editor itself may be a keystroke ahead of the draft
            self._in_editor = draft.text
            self.query_one(Editor).load_text(printable(draft.text))
        mode = (
            Text("dev: validation rows only", self.style.good)
            if draft.dev
            else Text("scores the test rows", self.style.muted)
        )
        self.show_views(plain(draft.base.name, "bold").append(" (edited)" * draft.edited, self.style.warn), mode)
        try:
            study, self._valid = draft.study(), True
        except InputError as error:
            self._valid = False
            self.set_text("#command", plain(" ".join(str(error).split()), self.style.bad))
            return
        self._form, self._origins = StudyForm(study, self.app.session.held), _origins(study, self.app.session.held)
        self._fill()
        self._explain()
        self.set_text("#command", plain(f"$ {draft.command()}".replace("\n", " "), self.style.series[0]))
        previewed = study, self.style, self.app.session.sealed_from, self.app.session.held
        if self.query_one(Picture).display and previewed != self._previewed:
            self._previewed = previewed
            self.query_one(Picture).show(self.empty("Reading the training rows..."))
            if self._timer:
                self._timer.stop()
            self._timer = self.set_timer(0.2, partial(self._preview, study))

    def _fill(self) -> None:
        if form := self._form:
            rows = form.all_keys() if self._searching else list(form.rows(self._unfolded))
            cells = [form.cells(self.style, row, self._unfolded) for row in rows]
            about = [f"{row.section} {form.keys[row.key].help}" if row.key else "" for row in rows]
            self.table.fill(["key", "value"], rows, cells, keywords=about)

    def on_data_table_row_highlighted(self) -> None:
        row = self.table.current
        if self._searching != bool(self.table.filter):
            self._searching = not self._searching
            if row and not self._searching:
                self._unfolded.add(row.section)  # so that the cursor stays on the key that was found
            self._fill()
            if self._searching:
                self.table.move_cursor(0)
        self._explain()
        self.sync()

    def _explain(self) -> None:
        row = self.table.current if self.view == "Form" else None
        self.set_text("#key-help", plain(self._form.explanation(row) if self._form and row else "", self.style.muted))

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        if event.text_area.text != printable(self._in_editor):
            self.app.draft.text = self._in_editor = event.text_area.text

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("edit")

    def action_edit(self) -> None:
        row, key = self.table.current, self._key
        if key and "\n" in str(key.value):
            self.switch("TOML")
        elif key:
            study_edits.edit(self.app, key)
            self.sync()
        elif row:
            self._unfolded ^= {row.section}
            self._fill()
            if row.section in self._unfolded:
                self._bring_into_view(row.section)

    def _bring_into_view(self, section: str) -> None:
        heading = self.table.cursor_row
        self.table.move_cursor(heading + sum(row.section == section for row in self.table.items) - 1)
        self.table.move_cursor(heading)

    def action_sweep(self) -> None:
        assert self._key
        study_edits.sweep(self.app, self._key)

    def action_unset(self) -> None:
        assert self._key
        study_edits.unset(self.app, self._key)
        self.sync()

    def action_add(self) -> None:
        study_edits.add_model(self.app)

    def action_open(self) -> None:
        app = self.app
        named = {name: path for name, path in toml.named(app.session.workspace).items() if path != app.draft.backup}

        def open_file(typed: str) -> None:
            app.call_next(app.offer_draft, app.opened(str(Path(typed).expanduser())))

        def chosen(name: str | None) -> None:
            if name == _FROM_FILE:
                app.push_screen(Ask("Open a study's file", open_file, paths_from=Path.cwd()))
            elif name:
                app.open_study(name)

        def offer(pool: Pool) -> None:
            options = [*study_picker.options(self.style, named, pool), (_FROM_FILE, Text("a file...", "bold"))]
            app.push_screen(Choose("Open a study", options), app.guarded(chosen))

        if app.session.held:
            offer(app.session.held)
        else:
            app.tell("Unpacking the simulated sample...", 2)
            self.background("studies", app.pool, offer)

    def action_dev(self) -> None:
        self.app.draft.dev = not self.app.draft.dev
        self.sync()

    def action_copy(self) -> None:
        self.app.copy(self.app.draft.command())

    def action_save(self) -> None:
        self.app.push_screen(saving.ask_for_name(self.app))

    def _preview(self, study: Study) -> None:
        picture, session = self.query_one(Picture), self.app.session

        def read() -> preview.Preview:
            pool = self.app.pool()
            markets.require_one(session.workspace, selection.sampled(pool, study.data), study.data)
            return preview.preview(session.workspace, pool, study)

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


def _origins(study: Study, pool: Pool | None) -> frozenset[bool] | None:
    """Whether the parts that the study samples are simulated, or None if it finds none."""
    try:
        return frozenset(part.simulated for part in selection.sampled(pool, study.data).parts) if pool else None
    except InputError:
        return None
