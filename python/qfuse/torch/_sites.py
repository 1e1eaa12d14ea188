"""Naming each call of a PyTorch function in a forward pass, so that a plan can refer to it."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

LAYERS = {
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "linear"], 0),
    **dict.fromkeys(["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], 1),
}
"""The functions whose second argument is a weight, and its axis of output channels."""


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def find_tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, Mapping):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [tensor for each in tree for tensor in find_tensors(each)]
    return [tree] if isinstance(tree, Tensor) else []


def map_floats(function: Callable[[int, Tensor], Tensor], tree: Any) -> Any:
    """`tree` with `function` of each float tensor in it, and of that tensor's number."""
    seen: list[None] = []

    def visit(value: Any) -> Any:
        if is_float(value):
            seen.append(None)
            return function(len(seen) - 1, value)
        if type(value) in (tuple, list):
            return type(value)([visit(each) for each in value])
        if type(value) is dict:
            return {key: visit(each) for key, each in value.items()}
        return value

    return visit(tree)


@dataclass
class Scope:
    """The paths of the modules that are running."""

    stack: list[str] = field(default_factory=list)

    def follow(self, model: nn.Module) -> None:
        for path, module in model.named_modules():
            module.register_forward_pre_hook(_Enter(self, path))
            module.register_forward_hook(_Leave(self))

    def locate(self, frames: traceback.StackSummary) -> str:
        """The running module and the user's innermost line, for a message."""
        libraries = Path(torch.__file__).parent, Path(__file__).parent
        own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, libraries))]
        module = f"module '{self.stack[-1]}'" if self.stack and self.stack[-1] else "the model"
        return f"in {module}" + "".join(f", at {f.filename}:{f.lineno}" for f in own[-1:])


# Classes and not closures, so that a model can be copied and pickled.
@dataclass
class _Enter:
    scope: Scope
    path: str

    def __call__(self, *_: Any) -> None:
        self.scope.stack.append(self.path)


@dataclass
class _Leave:
    scope: Scope

    def __call__(self, *_: Any) -> None:
        self.scope.stack.pop()


@dataclass
class Call:
    """`site` is MODULE/FUNCTION#N, for the Nth such call on floats that the module made."""

    site: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_in_place(self) -> bool:
        is_method = self.name.endswith("_") and not self.name.endswith("__")
        return is_method or self.name == "__setitem__" or bool(self.kwargs.get("inplace"))

    @property
    def is_layer(self) -> bool:
        return self.name in LAYERS and len(self.args) > 1

    def replace_weight(self, weight: Tensor) -> None:
        self.args = (self.args[0], weight, *self.args[2:])

    def map_operands(self, function: Callable[[int, Tensor], Tensor]) -> None:
        self.args, self.kwargs = map_floats(function, (self.args, self.kwargs))

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


class Sites(TorchFunctionMode):
    """Runs a model once. Subclasses see each call on floats, and each input."""

    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope = scope
        self.counts: dict[str, int] = {}

    def visit(self, call: Call) -> Any:
        """Makes the call."""
        return self.visit_results(call.site, call.run())

    def visit_results(self, site: str, results: Any) -> Any:
        """The tensors of `results` are called SITE:0 and so on."""
        return results

    def run(self, model: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.scope.stack.clear()
        args, kwargs = self.visit_results("input", (args, dict(kwargs)))
        with self:
            return model(*args, **kwargs)

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "__get__")
        operands = find_tensors((args, kwargs))
        if name == "__get__" or not self.scope.stack or not any(map(is_float, operands)):
            return function(*args, **kwargs)
        kind = f"{self.scope.stack[-1]}/{name.strip('_')}"
        count = self.counts.get(kind, 0)
        self.counts[kind] = count + 1
        return self.visit(Call(f"{kind}#{count}", function, args, kwargs))


def split_batch(batch: Any) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """The arguments and keyword arguments that a batch stands for."""
    if isinstance(batch, Mapping):
        return (), batch
    return (tuple(batch) if isinstance(batch, tuple | list) else (batch,)), {}
