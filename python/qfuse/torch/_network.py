"""A copy of the user's network that starts a pass wherever it is entered."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, Protocol

from torch import Tensor, nn

from qfuse._core import Error
from qfuse.torch._passes import Pass, running
from qfuse.torch._recompute import follow_checkpoints


class Starter(Protocol):
    def is_ready(self) -> bool: ...
    def start_pass(self, example: Any = None) -> Pass: ...


@dataclass(eq=False)
class Link:
    """Leads from the network to its model, without making that a submodule."""

    model: Starter

    def find_pass(self) -> Pass | None:
        return next((p for p in reversed(running.passes) if get_link(p.network) is self), None)

    def get_pass(self, example: Any = None) -> Pass:
        follow_checkpoints()
        return self.find_pass() or self.model.start_pass(example)


def get_link(network: nn.Module) -> Link:
    return vars(network)["_qfuse_link"]


# Hooks are classes and not closures, so that a model can be copied and pickled.
@dataclass(eq=False)
class _Enter:
    link: Link
    path: str

    def __call__(self, *_: Any) -> None:
        self.link.get_pass().push(self.path)


@dataclass(eq=False)
class _Leave:
    link: Link

    def __call__(self, *_: Any) -> None:
        if own := self.link.find_pass():
            own.pop()


def _in_pass(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run(network: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        link = get_link(network)
        # A method that runs no module needs no ranges.
        if not (link.find_pass() or link.model.is_ready()):
            return method(network, *args, **kwargs)
        with link.get_pass().inside(""):
            return method(network, *args, **kwargs)

    return run


def _create(base: Any) -> nn.Module:
    return object.__new__(_extend(base))


@cache
def _extend(base: Any) -> type[nn.Module]:
    """A subclass of the same name whose own methods run in a pass."""

    def call(network: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        with get_link(network).get_pass((args, kwargs)).inside(""):
            return base.__call__(network, *args, **kwargs)

    @wraps(base.forward)
    def forward(network: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        own = get_link(network).get_pass((args, kwargs))
        with own.inside(""):
            return own.forward(base.forward.__get__(network), args, kwargs)

    def reduce(network: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _create, (base,), *base.__reduce_ex__(network, max(protocol, 2))[2:]

    members: dict[str, Any] = {
        name: _in_pass(member)
        for name in dir(base)
        if not name.startswith("__")
        and not hasattr(nn.Module, name)
        and inspect.isfunction(member := inspect.getattr_static(base, name))
    }
    members |= {"__call__": call, "forward": forward, "__reduce_ex__": reduce}
    members |= {"__module__": base.__module__, "__qualname__": base.__qualname__}
    extended: type[nn.Module] = type(base)(base.__name__, (base,), members)
    return extended


def adopt(original: nn.Module, model: Starter) -> nn.Module:
    """The copy of `original` for `model`."""
    # Pruning and the older weight_norm keep a computed weight, which PyTorch refuses to copy.
    computed = {
        id(value): value.detach().clone()
        for module in original.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    if any("_qfuse_link" in vars(module) for module in original.modules()):
        raise Error("the model is prepared already")
    try:
        network, link = copy.deepcopy(original, computed), Link(model)
        for path, module in list(network.named_modules())[1:]:
            module.register_forward_pre_hook(_Enter(link, path), prepend=True)
            module.register_forward_hook(_Leave(link), always_call=True)
    except (RuntimeError, TypeError) as error:
        raise Error(f"cannot make a copy of the model to quantize: {error}") from error
    base: Any = type(network)
    network.__class__ = _extend(base)
    vars(network)["_qfuse_link"] = link
    return network
