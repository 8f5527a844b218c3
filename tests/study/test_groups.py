from tests.helpers import study


def test_a_model_reads_its_own_groups_and_those_that_no_other_would():
    panel = study(name="long-short")
    assert panel.groups_of("lstm", ["last_return", "momentum"]) == ["last_return"]
    assert panel.groups_of("forest", ["last_return", "momentum", "sql"]) == ["momentum", "sql"]
    assert panel.groups_of("forest", ["last_return"]) == ["last_return"]
    assert study("models.lstm.groups=ofi").groups_of("lstm", ["ofi", "depth"]) == ["ofi"]
