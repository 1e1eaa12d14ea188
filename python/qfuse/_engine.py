"""Running engines, on arrays of the host or on tensors that stay on the GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qfuse import _core
from qfuse._files import StrPath, write_arrays, write_text

Device = Literal["auto", "gpu", "sim"]
_DLPACK_CPU = 1
_LEGACY_STREAM = 1


class DeviceArray:
    """An output on the GPU. `torch.from_dlpack` and the like take it without a copy."""

    def __init__(self, session: _core.Session, index: int) -> None:
        _, dtype, shape = session.outputs[index]
        self.dtype, self.shape = np.dtype(dtype), tuple(shape)
        self._session, self._memory = session, session.allocate(index)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._session.device_type, 0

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
    if array.dtype.name not in ("float32", "int8", "uint8"):
        raise _core.DataError(f"an engine takes no array of {array.dtype.name}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _is_on_device(tensor: Any) -> bool:
    return hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] != _DLPACK_CPU


class Engine:
    """An engine file, loaded on the first GPU or on the simulator."""

    def __init__(self, path: StrPath, device: Device = "auto") -> None:
        self._session = _core.Session(path, device)
        self.device: str = self._session.device
        self.simulated: bool = self._session.simulated

    def __call__(self, inputs: Any, *, stream: int = 0, out: Any = None) -> dict[str, Any]:
        """Queue one inference on the CUDA stream with this handle, and return its outputs by name.

        `inputs` is a tensor with `__dlpack__`, or a mapping of those by name. So is `out`, which
        receives the outputs and spares allocating and freeing a `DeviceArray` for each.
        """
        stream = stream or _LEGACY_STREAM
        names = [name for name, _, _ in self._session.outputs]
        if out is None:
            out = {name: DeviceArray(self._session, index) for index, name in enumerate(names)}

        def export(tensors: Any) -> list[tuple[str, Any]]:
            return [
                (name, x.__dlpack__(stream=stream) if _is_on_device(x) else _to_host_array(x))
                for name, x in _by_name(tensors).items()
            ]

        self._session.enqueue(export(inputs), export(out), stream)
        return {name or names[0]: tensor for name, tensor in _by_name(out).items()}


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
    session = _core.Session(engine, device)
    results, costs = session.run(arrays, profile is not None)
    outputs = {
        name: np.frombuffer(data, dtype).reshape(shape)
        for (name, dtype, shape), data in zip(session.outputs, results, strict=True)
    }
    if output is not None:
        write_arrays(output, outputs)
    if profile is not None:
        write_text(profile, costs)
    return Result(outputs, session.device, session.simulated)
