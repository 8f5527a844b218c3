"""Writing a model's step as ONNX. This is the only module that touches the `onnx` extra."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from lobtui import files
from lobtui.data import export
from lobtui.errors import InputError, LobtuiError, missing_extra
from lobtui.models.one_step import OneStep
from lobtui.pipeline.shipping import description, example
from lobtui.pipeline.shipping.saved import SavedModel
from lobtui.results.tasks import ExportedModel
from lobtui.sessions.folders import Run
from lobtui.sessions.model_folder import ModelFolder
from lobtui.workspace import Workspace

try:
    import onnxruntime
    import onnxscript  # noqa: F401  # torch's exporter needs it
except ImportError:
    raise missing_extra("Exporting to ONNX", "onnx") from None

OPSET = 18
_CHECKED_ROWS = 30  # with a whole window
_TOLERANCE = 1e-4  # of an output's scale


def write(workspace: Workspace, run: Run, name: str | None, path: Path) -> ExportedModel:
    """The graph, and beside it its description and its example. Nothing is written unless the graph is right."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. An ONNX model is one file, such as {path / 'model.onnx'}.")
    saved = SavedModel.load(ModelFolder.of_run(run), name)
    module = saved.module()
    described = json.dumps(description.describe(saved, module, run.finished_result()), indent=2, ensure_ascii=False)
    rows, graph = example.rows(workspace, run, saved), to_graph(module, described)
    _require_agreement(saved, graph)
    stem = path.name.removesuffix(".onnx")
    description_path, example_path = (path.with_name(stem + end) for end in (".description.json", ".example.csv"))
    with files.replacing(path) as draft:
        draft.write_bytes(graph)
    files.write_text(description_path, described + "\n")
    if rows is None:
        example_path.unlink(missing_ok=True)  # an earlier model's would pass for this one's
        return ExportedModel(model=saved.name, files=[path, description_path])
    export.to_file(export.as_reader(rows, []), example_path)
    return ExportedModel(model=saved.name, files=[path, description_path, example_path])


def to_graph(module: OneStep, described: str = "") -> bytes:
    """A whole ONNX file, with its weights and its description inside."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                (torch.zeros(len(module.features)), module.initial_state()),
                input_names=["features", "state"],
                output_names=["outputs", "score", "next_state"],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"PyTorch cannot write this network as ONNX: {cause}") from None
    assert program is not None
    model = program.model_proto
    for item in (*model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info, model.graph):
        item.ClearField("metadata_props")  # they quote source code, with this machine's paths
    model.doc_string = described
    return bytes(model.SerializeToString())


def stepped(graph: bytes, rows: np.ndarray) -> np.ndarray:
    """onnxruntime's outputs for a stretch of raw features."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    state, outputs = np.zeros(session.get_inputs()[1].shape, np.float32), []
    for row in rows:
        own, _, state = session.run(None, {"features": row, "state": state})
        outputs.append(own)
    return np.array(outputs)


def _require_agreement(saved: SavedModel, graph: bytes) -> None:
    """Run the graph against lobtui's own step, on random features of the usual sizes with a few missing."""
    random, inputs = np.random.default_rng(0), saved.inputs
    shape = (inputs.window + _CHECKED_ROWS, len(saved.features))
    rows = np.where(random.random(shape) < 0.02, np.nan, saved.scaler.undo(random.standard_normal(shape)))
    rows = rows.astype(np.float32)
    own = saved.model.stepper(saved.state, inputs).step(saved.scaler(rows)).mean(axis=0)
    if not np.allclose(stepped(graph, rows) / saved.output_scale, own, _TOLERANCE, _TOLERANCE, equal_nan=True):
        raise LobtuiError(f"As ONNX, {saved.name} does not give the outputs that it gives here, so it was not written.")
