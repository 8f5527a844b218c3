"""Keys that arrive all at once, as over a slow link, act in the order in which they were typed."""

from textual.events import Key

from lobtui.tui import launching
from lobtui.tui.widgets.editor import Editor
from tests.tui.test_journeys import workstation


def burst(app, text, last_key):
    for character in text:
        app.post_message(Key("space" if character == " " else character, character))
    app.post_message(Key(last_key, None))


async def test_a_query_is_run_whole(lab, day):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("2", "Query")
        burst(user.app, "select mid from book limit 123", "ctrl+j")
        await user.until(lambda: "rows in" in user.screen)
        assert "123 rows in" in user.screen


async def test_a_study_is_launched_whole(lab, day, monkeypatch):
    launched = []
    monkeypatch.setattr(launching, "begin", lambda app: launched.append(app.draft.text))
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("4", "TOML")
        user.app.pane.switch("TOML")
        await user.until(lambda: isinstance(user.app.focused, Editor))
        comment = "# typed just before the launch"
        burst(user.app, comment, "ctrl+r")
        await user.until(lambda: launched)
        assert comment in launched[0]
