import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.harness import LOBTUI
from lobtui import api
from lobtui.dataset import features
from lobtui.dataset.features import meanings
from lobtui.dataset.features.bars import Bars
from lobtui.errors import InputError, LobtuiError
from lobtui.jobs import process
from lobtui.pipeline import shipping
from lobtui.pipeline.shipping import example, onnx_file, saved
from lobtui.sessions.model_folder import ModelFolder
from lobtui.study.features import Features
from lobtui.study.groups import BAR_GROUPS, BOOK_GROUPS
from tests.helpers import spawn_inline
from tests.test_docs import blocks
from tests.tui.test_journeys import workstation

PATCHY = "SELECT symbol, date, seq, CASE WHEN seq % 7 > 0 THEN spread END AS patchy FROM book"
SETTINGS = {
    "only": "lstm,logistic,last_move",
    "seeds": 2,
    "data.symbols": "AAA",
    "features.groups": "imbalance,sizes,flows",
    "features.sql": PATCHY,
    "features.unsigned": "patchy",
    "features.window": 10,
    "models.logistic.groups": "imbalance,sizes",
    "models.lstm.groups": "imbalance,flows,sql",
    "models.lstm.hidden": 8,
    "train.max_steps": 10,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, week):
    lab = api.open(tmp_path_factory.mktemp("shipped"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        lab.run("quickstart", SETTINGS, data=week)
    return lab


def example_of(lab, name):
    model = saved.SavedModel.load(ModelFolder.of_run(lab.result().run), name)
    return example.rows(lab.workspace, lab.result().run, model)


def test_onnxruntime_gives_the_stored_scores_by_the_manuals_recipe(trained):
    export = [*LOBTUI, "export", "model", "last:lstm", "-o", "model.onnx", "-w", trained.workspace.root]
    said = subprocess.check_output(export, stderr=subprocess.STDOUT, text=True)
    assert said == "Wrote model.onnx, model.description.json, model.example.csv.\n"
    names = {}
    exec(blocks("export.md", "python")[0], names)
    assert np.isfinite(names["table"][:, -1]).sum() > 50 and np.isnan(names["table"][:, -2]).any()
    described, graph = json.loads(Path("model.description.json").read_text()), Path("model.onnx").read_bytes()
    columns = [column["name"] for column in described["features"]]
    assert pl.read_csv("model.example.csv").columns[4:] == [*columns, "score", "p_loss", "p_const", "p_gain"]
    assert columns[0] == "imbalance" and columns[-1] == "patchy" and "log_bid_size_1" not in columns
    assert described["model"]["mirror"] and described["features"][1]["look_back"] == 100
    tuned = trained.result().run.finished_result().details.models["lstm"].tuned[-1]
    assert described["trading"]["tuned"]["threshold"] == tuned.threshold
    assert b"patchy" in graph and str(Path(saved.__file__).parents[2]).encode() not in graph
    with pytest.raises(LobtuiError, match="does not give the outputs"):
        other = saved.SavedModel.load(ModelFolder.of_run(trained.result().run), "lstm")
        other.state["output_bias"][:, 1] += 0.01
        onnx_file._require_agreement(other, graph)


@pytest.mark.parametrize("name", ["lstm", "logistic"])
def test_a_module_from_a_folder_gives_the_stored_scores_with_no_data(trained, detached, name):
    trained.export_model("last", "folder")
    module, rows = detached.torch_module("folder", name), example_of(trained, name)
    with torch.no_grad():
        outputs, scores = module.through(rows.select(module.features).to_torch())
    assert isinstance(module, torch.nn.Module) and scores[:9].isnan().all() and rows["score"][:9].is_null().all()
    np.testing.assert_allclose(outputs[9:], rows.select(module.outputs)[9:], atol=1e-5)
    np.testing.assert_allclose(scores[9:], rows["score"][9:], atol=1e-5)


async def test_the_screen_exports_the_model_and_no_sealed_row(trained, monkeypatch):
    monkeypatch.setattr(process, "spawn", spawn_inline)
    monkeypatch.setattr(onnx_file, "to_graph", lambda module, described: b"graph")
    monkeypatch.setattr(onnx_file, "_require_agreement", lambda saved, graph: None)
    first = example_of(trained, "logistic")["date"][0]
    try:
        trained.holdout(first)
        async with workstation(trained) as user:
            await user.does("6", "model")
            await user.does("e", "Export to")
            await user.answers("m.onnx")
            await user.until(lambda: user.complaints or "Wrote" in user.screen)
    finally:
        trained.holdout(clear=True)
    assert {path.name for path in trained.workspace.root.glob("m.*")} == {"m.onnx", "m.description.json"}


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(trained, monkeypatch):
    Path("taken.onnx").mkdir()
    for arguments, message in [
        (("last:last_move", "m.onnx"), "kind `last_move`.* Choose lstm or logistic"),
        (("last:lsmt", "m.onnx"), "no model 'lsmt'"),
        (("last:lstm", "folder"), "all of a run's models"),
        (("last", "m.onnx", "safetensors"), "all of a run's models"),
        (("last", "m.onnx", "pickle"), "no format"),
        (("last", "taken.onnx"), "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            trained.export_model(*arguments)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    monkeypatch.delitem(sys.modules, onnx_file.__name__)
    monkeypatch.delattr(shipping, "onnx_file")
    with pytest.raises(InputError, match=r"install .*onnxscript"):
        trained.export_model("last", "m.onnx")
    assert [path.name for path in Path().iterdir()] == ["taken.onnx"]


@pytest.mark.parametrize("bars", [False, True])
def test_every_bundled_column_has_a_meaning_of_its_own(bars):
    one = pl.Series([0])
    context = Bars(saved.ONE_BAR, Features()) if bars else features.Context(one, one, 10)
    groups = BAR_GROUPS if bars else BOOK_GROUPS
    found = [meanings.of(group, column, bars) for group in groups for column in features.group(group, bars)(context)]
    assert all(own.units for own in found) and len(set(found)) == len(found) > 200
