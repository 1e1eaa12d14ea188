"""Running engines, on arrays of the host or on tensors that stay on the GPU."""

import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qfuse import _core
from qfuse._files import StrPath, write_arrays, write_text, writing

Device = Literal["auto", "gpu", "sim"]
_DLPACK_CPU, _DLPACK_PINNED = 1, 3
_LEGACY_STREAM = 1


class DeviceArray:
    """An output on the GPU. `torch.from_dlpack` and the like take it without a copy."""

    def __init__(self, session: _core.Session, index: int, stream: int, plan: int = 0) -> None:
        _, dtype, shape = session.outputs(plan)[index]
        self.dtype, self.shape = np.dtype(dtype), tuple(shape)
        self._session, self._memory = session, session.allocate(plan, index, stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._session.device_type, self._session.ordinal

    def __dlpack__(self, *, stream: int | None = None, copy: bool | None = None, **_: Any) -> Any:
        if copy:
            raise BufferError("a DeviceArray does not copy itself")
        if stream != -1:
            self._session.make_wait(stream or _LEGACY_STREAM)
        return self._memory.capsule()

    def numpy(self) -> NDArray[Any]:
        """Wait for the array, and copy it to the host."""
        return np.frombuffer(self._memory.read(), self.dtype).reshape(self.shape)


def _by_name(tensors: Any) -> Mapping[str, Any]:
    return tensors if isinstance(tensors, Mapping) else {"": tensors}


def _to_host_array(given: Any) -> NDArray[Any]:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise _core.DataError(f"an engine takes no array of {array.dtype.name}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _find_plan(session: _core.Session, inputs: Mapping[str, Any]) -> int:
    return session.find_plan([(name, tuple(getattr(x, "shape", ()))) for name, x in inputs.items()])


def _find_card(tensor: Any) -> int | None:
    """None for a tensor of the host."""
    if not hasattr(tensor, "__dlpack_device__"):
        return None
    kind, ordinal = tensor.__dlpack_device__()
    return None if kind in (_DLPACK_CPU, _DLPACK_PINNED) else int(ordinal)


def _find_current_stream(tensors: Iterable[Any], card: int) -> int:
    """That of the library which the tensors on the card belong to."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    for tensor in tensors:
        if torch and isinstance(tensor, torch.Tensor):
            return int(torch.cuda.current_stream(card).cuda_stream)
        if cupy and isinstance(tensor, cupy.ndarray):
            return int(cupy.cuda.get_current_stream(card).ptr)
    return _LEGACY_STREAM


class _Queue:
    """The inferences on one card. Their tensors are held until the card is done with them."""

    def __init__(self, session: _core.Session) -> None:
        self.session = session
        self.held: deque[object] = deque()
        self.captured: list[object] = []
        self.lock = threading.Lock()
        weakref.finalize(self, _Queue.drain, session, self.held).atexit = False

    @staticmethod
    def drain(session: _core.Session, held: deque[object]) -> None:
        if held:
            session.wait()

    def enqueue(self, inputs: Mapping[str, Any], out: Mapping[str, Any], stream: int) -> None:
        def export(tensors: Mapping[str, Any]) -> list[tuple[str, Any]]:
            return [
                (name, _to_host_array(x) if _find_card(x) is None else x.__dlpack__(stream=stream))
                for name, x in tensors.items()
            ]

        arrays = export(inputs), export(out)
        tensors = arrays, [*inputs.values(), *out.values()]
        with self.lock:
            is_captured = self.session.enqueue(*arrays, stream)
            (self.captured if is_captured else self.held).append(tensors)
            for _ in range(len(self.held) - self.session.count_pending()):
                self.held.popleft()


class Engine:
    """An engine file, loaded on the first GPU or on the simulator, and on other cards as needed."""

    def __init__(self, path: StrPath, device: Device = "auto") -> None:
        self._session = _core.Session(path, device)
        self._queues = {0: _Queue(self._session)}
        self.device: str = self._session.device
        self.simulated: bool = self._session.simulated

    def __call__(
        self, inputs: Any, *, stream: int | None = None, out: Any = None
    ) -> dict[str, Any]:
        """Queue one inference on the card that holds `inputs`, and return its outputs by name.

        `inputs` is a tensor with `__dlpack__`, or a mapping of those by name. So is `out`, which
        receives the outputs in place of new `DeviceArray`s. `stream` is the handle of a CUDA
        stream, by default the current one of PyTorch or CuPy.
        """
        inputs, outputs = _by_name(inputs), {} if out is None else _by_name(out)
        placed = [x for x in (*inputs.values(), *outputs.values()) if _find_card(x) is not None]
        card = (_find_card(placed[0]) if placed else None) or 0
        if card not in self._queues:
            self._queues.setdefault(card, _Queue(self._session.open_on_card(card)))
        queue = self._queues[card]
        stream = (
            _find_current_stream(placed, card) if stream is None else stream
        ) or _LEGACY_STREAM

        names = [name for name, _, _ in queue.session.outputs(0)]
        if out is None:
            plan = _find_plan(queue.session, inputs)
            outputs = {
                name: DeviceArray(queue.session, i, stream, plan) for i, name in enumerate(names)
            }
        queue.enqueue(inputs, outputs, stream)
        return {name or names[0]: tensor for name, tensor in outputs.items()}


@dataclass(frozen=True)
class Result:
    """One inference."""

    outputs: dict[str, NDArray[Any]]
    device: str
    """The name of the GPU, or "ptxsim"."""
    simulated: bool


def run(
    engine: StrPath,
    inputs: NDArray[Any] | Mapping[str, NDArray[Any]],
    output: StrPath | None = None,
    *,
    device: Device = "auto",
    profile: StrPath | None = None,
) -> Result:
    """Run `engine` on one array, or on arrays by input name.

    The outputs are also written to `output` as .npz, and the cost of each launch to
    `profile` as JSON. "auto" takes a GPU if there is one, and the simulator otherwise.
    """
    arrays = [(name, _to_host_array(given)) for name, given in _by_name(inputs).items()]
    with writing([output, profile], protected=[engine]) as (npz, json):
        session = _core.Session(engine, device)
        results, costs = session.run(arrays, json is not None)
        outputs = {
            name: np.frombuffer(data, dtype).reshape(shape)
            for (name, dtype, shape), data in zip(
                session.outputs(_find_plan(session, dict(arrays))), results, strict=True
            )
        }
        if npz is not None:
            write_arrays(npz, outputs)
        if json is not None:
            write_text(json, costs)
    return Result(outputs, session.device, session.simulated)


@dataclass(frozen=True)
class LaunchCheck:
    """How one launch differs between a GPU and the simulator, in 4-byte words."""

    kernel: str
    label: str
    written: int
    different: int
    wrong: int
    """Those that differ by more than approximate instructions explain."""


def check(engine: StrPath, inputs: NDArray[Any] | Mapping[str, NDArray[Any]]) -> list[LaunchCheck]:
    """Run each launch of `engine` on the GPU and on the simulator, from the same memory."""
    arrays = [(name, _to_host_array(given)) for name, given in _by_name(inputs).items()]
    launches = _core.Session(engine, "gpu").check(arrays, _core.Session(engine, "sim"))
    return [
        LaunchCheck(kernel.decode(), label.decode(errors="replace"), written, different, wrong)
        for kernel, label, written, different, wrong in launches
    ]
