import pytest

from lobtui.study import comments, fields, suggestions, toml
from lobtui.study.trials import Plan


def test_comments_stay_with_their_keys_and_strings_are_not_comments():
    old = "# why\nseed = 1\n"
    old += '[features]\nsql = """\nSELECT 1 # kept\n"""\nwindow = 5 # short\n[label] # gone\n[models.lstm]\n'
    study = toml.parse(old, ["features.window=9"])
    new = comments.carried(old, toml.dump_changes(study))
    assert toml.parse(new) == study and new.count("# kept") == 1
    assert new.startswith("# gone\n# why\nseed = 1") and "# short\nwindow = 9" in new
    assert comments.carried(new, toml.dump_changes(study)) == new


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("models.lstm.hidden", [16, 32, 64]),
        ("features.window", [30, 60, 120]),
        ("models.logistic.penalty", [0.1, 1, 10, 100]),
        ("split.test", [0.25, 0.5]),  # twice as much would be all
        ("features.mirror", [True, False]),
        ("data.start", []),
    ],
)
def test_suggested_values_make_a_valid_sweep(name, expected):
    study = toml.load("quickstart")
    assert suggestions.values(study, next(key for key in fields.keys_of(study) if key.name == name)) == expected
    if expected:
        Plan(toml.load("quickstart", [f"sweep.{name}={toml.as_setting(expected)}"])).check()
