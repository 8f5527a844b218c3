from lobtui.sessions.lookup import find_session
from lobtui.tui.panes import book
from lobtui.tui.session import Replay
from tests.tui.test_journeys import workstation


async def test_a_replay_shows_no_book_that_its_session_did_not_use(lab, day):
    lab.import_data(day)
    replay = Replay(lab.workspace, find_session(lab.workspace, "example"))
    replay.playing = False
    async with workstation(replay) as user:
        await user.does("3", book._NO_DATA[:30])
