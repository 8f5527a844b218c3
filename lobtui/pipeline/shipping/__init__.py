"""A fitted model outside lobtui: as a torch module, and as ONNX with a description and an example."""

import logging
from pathlib import Path
from typing import Literal

from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.workspace import Workspace

Format = Literal["safetensors", "onnx"]


def export(workspace: Workspace, run: Run, model: str | None, path: Path, form: Format | None) -> list[Path]:
    """Write one model as ONNX, or all of them as a folder, and give the files. A name in .onnx implies the format."""
    named_onnx = path.suffix.lower() == ".onnx"
    if form == "onnx" or (form is None and named_onnx):
        from lobtui.pipeline.shipping import onnx_file

        return onnx_file.write(workspace, run, model, path).files
    if form not in (None, "safetensors"):
        raise InputError(f"There is no format {form!r}. Choose onnx or safetensors.")
    if model or named_onnx:
        raise InputError("A folder of safetensors holds all of a run's models. For one model, write a file in .onnx.")
    from lobtui.pipeline import plans
    from lobtui.sessions.model_folder import ModelFolder

    written = ModelFolder.of_run(run).export(path)
    try:
        plans.save(plans.of_run(workspace, run), path)
    except InputError as error:  # the weights need neither the run's data nor its plugins
        logging.getLogger("lobtui").warning(f"{path} can predict, but it cannot stream. {error}")
        return written
    return [*written, path / plans.FILE]
