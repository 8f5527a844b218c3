"""The screens, in the order of their keys. Each loads when it is first opened."""

PANES = {
    "home": "lobtui.tui.panes.home:HomePane",
    "data": "lobtui.tui.panes.data:DataPane",
    "sql": "lobtui.tui.panes.sql:SqlPane",
    "book": "lobtui.tui.panes.book:BookPane",
    "study": "lobtui.tui.panes.study:StudyPane",
    "train": "lobtui.tui.panes.train:TrainPane",
    "evaluate": "lobtui.tui.panes.evaluate:EvaluatePane",
    "backtest": "lobtui.tui.panes.backtest:BacktestPane",
    "runs": "lobtui.tui.panes.runs:RunsPane",
    "sweep": "lobtui.tui.panes.sweep:SweepPane",
    "live": "lobtui.tui.panes.live:LivePane",
}
KEYS = dict(zip(PANES, "0123456789L", strict=False))


def title(name: str) -> str:
    return "SQL" if name == "sql" else name.title()
