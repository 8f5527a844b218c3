from tests.helpers import SHORT_PANEL, assert_round_trips_add_up
from tests.tui.test_journeys import workstation
from tests.venues.test_facts import bars, times


async def test_forecasts_errors_and_positions(lab, coins):
    assert_round_trips_add_up(lab.run("crypto-forecast", {"only": "nlinear,repeat"}, data=coins))
    async with workstation(lab) as user:
        await user.does("6", "errors in bp")
        await user.does("v", "SIMAUSDT, 6 ahead")
        await user.does(sees="2023-04-10 18:00  now")
        await user.does("left up s", "SIMBUSDT, 1 ahead")
        await user.does(sees="2023-04-10 16:00  now")
        await user.does("v", "nlinear errors: bias")
        await user.does("7 V", "SIMAUSDT: price")
        await user.does("s", "SIMBUSDT: price")
        await user.does("4 o", "Open a study")
        await user.answers("crypto")
        await user.does("v", "Split in time")


async def test_a_panels_questions(lab, panel):
    assert_round_trips_add_up(result := lab.run("long-short", SHORT_PANEL, data=panel))
    async with workstation(lab) as user:
        await user.does("7 V", "When is it traded?")
        await user.does("end", "net (t)")
        await user.does("V", "round trips")
        worst = result.round_trips().filter(strategy="logistic").sort("pnl").row(0, named=True)
        await user.does("w enter", f"{worst['date']}  open")
        assert f"Price of {worst['symbol']}" in user.screen
        assert f"logistic {'bought' if worst['side'] > 0 else 'sold'}" in user.screen
        await user.does("escape v v", "Drawdown")
        await user.does("6 V", "train IC")
        await user.does("slash m underscore 1 9 enter", "1 of")
        await user.does("V", "dir. AUC lost")
        await user.does("V", "logistic by delay")
        await user.does("V", "period  1 of 4")


async def test_a_venue_is_stated_on_the_data_screen(lab):
    lab.import_data(bars("LEAD", times(shift=-60, days=5)))
    async with workstation(lab) as user:
        await user.does("1", "XNYS?")
        await user.does(sees="Its hours do not fit")
        await user.does("v", "State facts about LEAD")
        await user.answers("XNSA", "There is no venue")
        user.app.screen.query_one("#timezone").value = "America/Chicago"
        await user.answers("xnas", "venue XNAS (user)")
        assert "Its hours do not fit" not in user.screen
