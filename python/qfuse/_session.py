"""One model in ONNX Runtime, which is imported when first needed."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import DataError, ModelError
from qfuse._data import Feed, Input


class Session:
    """Unless `optimized`, the runtime's own rewrites are off: some change a Q/DQ model's values."""

    def __init__(self, path: Path, optimized: bool = False) -> None:
        # ONNX Runtime would report each model that it loads to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime as ort

        options = ort.SessionOptions()
        if not optimized:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            # A second run would allocate its planned block beside all that the first has used.
            options.enable_mem_pattern = False
        options.log_severity_level = 4
        # Its idle threads would take the cores from the counting, and from other sessions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            cause = str(error).replace(f"Load model from {path} failed:", "")
            raise ModelError(f"ONNX Runtime cannot load the model: {cause}") from error

    @cached_property
    def inputs(self) -> list[Input]:
        inputs = []
        for given in self.session.get_inputs():
            name = given.type.removeprefix("tensor(").removesuffix(")")
            try:
                dtype = np.dtype("float32" if name == "float" else name)
            except TypeError as error:
                raise ModelError(f"cannot feed the input '{given.name}', a {given.type}") from error
            shape = tuple(e if isinstance(e, int) and e > 0 else None for e in given.shape)
            first = next(iter(given.shape), None)
            inputs.append(Input(given.name, dtype, shape, first if isinstance(first, str) else ""))
        return inputs

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self.session.get_outputs()]

    def run(self, feed: Feed, label: str) -> list[Any]:
        try:
            return list(self.session.run(None, {i.name: feed[i.name] for i in self.inputs}))
        except Exception as error:
            raise DataError(f"ONNX Runtime cannot run the model on {label}: {error}") from error


def to_floats(outputs: list[Any]) -> list[NDArray[np.float32]]:
    """A value as an array of floats, which is empty if the value holds no numbers."""
    return [
        output.astype(np.float32, copy=False)
        if isinstance(output, np.ndarray) and output.dtype.kind in "fiu"
        else np.empty(0, np.float32)
        for output in outputs
    ]
