"""What the C++ driver borrows: the user's samples, ONNX Runtime and ONNX's version converter.

Those packages are imported when first needed, since repairing a model takes neither.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import DataError, ModelError
from qfuse._data import Batch, Data, Input, Samples

Visitor = Callable[[list[NDArray[np.float32]], int], None]


class Session:
    """ONNX Runtime with its own rewrites off: some change the values of a Q/DQ model."""

    def __init__(self, path: Path) -> None:
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        # Its idle threads would take the cores from the counting.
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
            inputs.append(Input(given.name, dtype, shape))
        return inputs

    def run(self, batch: Batch) -> list[NDArray[np.float32]]:
        try:
            outputs = self.session.run(None, {i.name: batch.feed[i.name] for i in self.inputs})
        except Exception as error:
            raise DataError(
                f"ONNX Runtime cannot run the model on {batch.label}: {error}"
            ) from error
        return [
            output.astype(np.float32, copy=False)
            if isinstance(output, np.ndarray) and output.dtype.kind == "f"
            else np.empty(0, np.float32)
            for output in outputs
        ]


class Host(ExitStack):
    """See qfuse/Driver/Host.h. Leaving it closes the progress bars."""

    def __init__(self, data: Data | None, progress: bool | None) -> None:
        super().__init__()
        self.data, self.has_samples = data, data is not None
        self.hidden = None if progress is None else not progress
        self.reference: Session | None = None
        self.kept: list[Batch] = []
        self.trials = 0

    def _bar(self, title: str, unit: str) -> Any:
        from tqdm import tqdm

        return self.enter_context(tqdm(desc=title, unit=unit, disable=self.hidden, leave=False))

    @cached_property
    def _trial_bar(self) -> Any:
        return self._bar("Searching for costly edits", " trials")

    def _open(self, model: Path, kept: int) -> tuple[Session, Samples, Iterator[Batch]]:
        assert self.data is not None
        self.reference = Session(model)
        samples = Samples(self.data, self.reference.inputs)

        def keeping() -> Iterator[Batch]:
            seen = 0
            for batch in samples:
                if seen < kept:
                    self.kept.append(batch)
                seen += batch.size
                yield batch

        return self.reference, samples, keeping()

    def run_all(self, model: Path, kept: int, visit: Visitor) -> None:
        session, samples, batches = self._open(model, kept)
        with self._bar("Calibrating", " samples") as bar, ThreadPoolExecutor(1) as counter:
            # One batch is counted while the next is read and run.
            counting: Future[None] | None = None
            for batch in batches:
                activations = session.run(batch)
                if counting:
                    counting.result()
                counting = counter.submit(visit, activations, batch.size)
                bar.total = samples.total
                bar.update(batch.size)
            if counting:
                counting.result()

    def run_first(self, reference: Path, other: Path, count: int, visit: Visitor) -> None:
        if self.reference is None:
            for _ in self._open(reference, count)[2]:
                if sum(batch.size for batch in self.kept) >= count:
                    break
        assert self.reference is not None
        session = Session(other)
        for batch in self.kept:
            visit(self.reference.run(batch) + session.run(batch), batch.size)
        self.trials += 1
        if self.trials > 1:
            self._trial_bar.update()

    def convert(self, source: Path, target: Path, opset: int) -> None:
        import onnx

        try:
            model = onnx.version_converter.convert_version(onnx.load(source, "protobuf"), opset)
            needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
            model.ir_version = max(model.ir_version, needed)
            onnx.save(model, target)
        except Exception as error:
            raise ModelError(
                f"quantizing needs opset {opset}, and onnx.version_converter fails: {error}"
            ) from error
