"""The networks of make_models.py, from seeded weights to engines and their times."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kernel_trace
import qfuse
from qfuse import _core

REPLAYS = 200


def write_network(name: str, root: Path) -> None:
    """Leaves the network as QAT exports it, for any batch, with samples and statistics."""
    import make_models
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    torch.manual_seed(0)
    build, size = make_models.NETWORKS[name]
    inputs, network = make_models.make_inputs(size)[:2], build()
    with torch.no_grad():
        make_models.condition(network, inputs)
        make_models.add_quantizers(network, inputs)
        make_models.export(network, inputs, root / f"{name}.onnx", any_batch=True)
    np.save(root / f"{name}.npy", inputs.numpy())
    qfuse.calibrate(root / f"{name}.onnx", root / f"{name}.json", inputs.numpy())


@dataclass(frozen=True)
class Network:
    """A network that `write_network` has left in `root`, at one batch size."""

    root: Path
    name: str
    batch: int
    arch: str

    def __str__(self) -> str:
        return f"{self.name}, batch {self.batch}"

    @property
    def folder(self) -> Path:
        return self.root / f"{self.name}.{self.batch}"

    @property
    def engine(self) -> Path:
        return self.folder / "model.qfx"

    @property
    def lowered(self) -> Path:
        return self.folder / "kernels.mlir"

    def make_input(self) -> NDArray[np.float32]:
        samples = np.load(self.root / f"{self.name}.npy")
        return samples[np.arange(self.batch) % len(samples)]

    def compile(self) -> None:
        self.folder.mkdir(exist_ok=True)
        qfuse.compile(
            self.root / f"{self.name}.onnx",
            self.engine,
            arch=self.arch,
            input_shapes={"input": self.make_input().shape},
            ranges=self.root / f"{self.name}.json",
            float16=True,
            verify=False,
        )

    def lower(self) -> None:
        self.folder.mkdir(exist_ok=True)
        shape = "--input-shape=input=" + "x".join(map(str, self.make_input().shape))
        model, statistics = (self.root / f"{self.name}.{kind}" for kind in ("onnx", "json"))
        kernel_trace.lower(model, self.folder, statistics, shape)

    def check_kernels(self, device: str) -> None:
        """Compares each kernel with the reference, on the inputs that it really got."""
        kernel_trace.check(self.lowered, [self.make_input()], f"--arch={self.arch}", device=device)

    def check_order(self, device: str, runs: int) -> None:
        """The graph, whose launches may overlap, must give the bits of one launch at a time."""
        session, x = _core.Session(self.engine, device), self.make_input()
        for run in range(runs):
            # Another input each time, so that a stale result cannot pass for a fresh one.
            inputs = [("", np.roll(x, run, axis=-1))]
            overlapped = session.run(inputs, False)[0]
            assert overlapped == session.run(inputs, True)[0], f"run {run} differs in the graph"

    def time(self) -> dict[str, object]:
        """The microseconds of an inference, and of each launch when it is repeated."""
        session, inputs = _core.Session(self.engine, "gpu"), [("", self.make_input())]
        total = session.time(inputs, REPLAYS)
        launches = json.loads(session.run(inputs, True)[1])["kernels"]
        times = zip(launches, session.time_launches(), strict=True)
        return {
            "microseconds": total,
            "launches": [(launch["name"], launch["label"][:80], time) for launch, time in times],
        }
