"""Activation checkpointing runs a function again during the backward pass, outside any module."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cache
from typing import Any

from torch.utils import checkpoint

from qfuse.torch._calls import is_float, list_leaves
from qfuse.torch._passes import running
from qfuse.torch._quantizing import Quantizing


class _Region:
    """Each run of the function has the quantizers that a call from the present pass would have."""

    def __init__(self, outer: Quantizing, function: Callable[..., Any], arguments: Any) -> None:
        self.outer, self.function, self.path = outer, function, outer.modules[-1]
        self.origins = [outer.origins.get(x) for x in list_leaves(arguments) if is_float(x)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A second run gets other tensor objects than the first.
        operands = filter(is_float, list_leaves((args, kwargs)))
        for x, origin in zip(operands, self.origins, strict=True):
            if origin is not None:
                self.outer.origins[x] = origin
        with self.outer.apart(self.path):
            return self.function(*args, **kwargs)


def _find_pass() -> Quantizing | None:
    outer = running.passes[-1] if running.passes else None
    return outer if isinstance(outer, Quantizing) else None


@cache
def follow_checkpoints() -> None:
    """PyTorch has no hook for this, so the two functions behind `checkpoint` are wrapped.

    Outside a prepared model they do what they did.
    """
    apply = checkpoint.CheckpointFunction.apply
    name = "_checkpoint_without_reentrant_generator"
    # Later releases than 2.11 call this one.
    name += "_impl" if hasattr(checkpoint, name + "_impl") else ""
    generate = getattr(checkpoint, name)

    def reentrant(function: Callable[..., Any], /, *args: Any) -> Any:
        outer = _find_pass()
        return apply(_Region(outer, function, args) if outer else function, *args)

    def around(outer: Quantizing, steps: Generator[None, None, None]) -> Iterator[None]:
        """The caller makes the first run itself, between two steps."""
        with closing(steps):
            next(steps)
            with outer.apart(outer.modules[-1]):
                yield
            next(steps, None)

    def not_reentrant(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not (outer := _find_pass()):
            return generate(function, *args, **kwargs)
        return around(outer, generate(_Region(outer, function, (args, kwargs)), *args, **kwargs))

    checkpoint.CheckpointFunction.apply = staticmethod(reentrant)
    setattr(checkpoint, name, not_reentrant)
