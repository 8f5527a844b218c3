from lobtui import cache
from tests.helpers import sampled
from tests.tui.test_journeys import workstation


async def test_the_data_screen_shows_the_cache_and_the_palette_frees_it(lab, day):
    with sampled(lab, day):
        pass
    summary = cache.summary(lab.workspace)
    async with workstation(lab) as user:
        await user.does("1", summary)
        next(c for c in user.app.get_system_commands(user.app.screen) if c.title == "Clean").callback()
        await user.until(
            lambda: not cache.entries(lab.workspace) and "cached features" not in user.screen.split("Symbols")[0]
        )
        assert [each.message for each in user.app._notifications] == [f"Freed {summary}."]
