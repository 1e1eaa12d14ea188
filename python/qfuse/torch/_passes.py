"""A forward pass that knows the place of each call."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from qfuse.torch._attention import EXPANSIONS
from qfuse.torch._calls import Call, is_float, list_leaves
from qfuse.torch._places import Constant, Origin, Place, Places


class Origins(WeakIdKeyDictionary):
    """By tensor, its `Origin` or `Constant`. A copy is empty, as it is for other tensors."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Origins, ()

    def __deepcopy__(self, memo: Any) -> "Origins":
        return Origins()


class _Running(threading.local):
    def __init__(self) -> None:
        self.passes: list[Pass] = []


running = _Running()
"""The passes of this thread. There are several if one prepared model calls another."""


class Pass(TorchFunctionMode):
    """Subclasses see the operands and results of each call that has a place.

    Quantizers replace operands, never results, so the network's aliases stay what they are.
    """

    def __init__(self, network: nn.Module, places: Places, origins: Origins | None = None) -> None:
        super().__init__()
        self.network, self.places = network, places
        self.origins = Origins() if origins is None else origins
        self.modules: list[str] = []
        """The paths of those that are running."""
        # Of tied weights, the first name counts. A replica of DataParallel has former parameters.
        for path, module in reversed(list(network.named_modules())):
            own = module._parameters | module._buffers | vars(module).get("_former_parameters", {})
            for name, tensor in own.items():
                if tensor is not None:
                    self.origins[tensor] = Constant(f"{path}.{name}".lstrip("."))

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        """`name` is SITE:N for the Nth operand."""
        return x

    def visit(self, call: Call, site: str) -> Any:
        """Makes a call that has a place."""
        call.replace_operands(lambda number, x: self.visit_operand(f"{site}:{number}", x))
        return call.run()

    def visit_unplaced(self, call: Call, place: Place) -> Any:
        return call.run()

    def make(self, call: Call, place: Place) -> tuple[int | None, Any]:
        """The index of the call's place, and its results."""
        index = self.places.find(place)
        if index is None:
            return None, self.visit_unplaced(call, place)
        return index, self.visit(call, self.places.sites[index])

    def find_end(self, place: Place) -> int | None:
        """The place of one of the network's inputs or outputs."""
        return self.places.find_same(place)

    def push(self, path: str) -> None:
        if not self.modules:
            running.passes.append(self)
            self.__enter__()
        self.modules.append(path)

    def pop(self) -> None:
        self.modules.pop()
        if not self.modules:
            self.__exit__(None, None, None)
            running.passes.remove(self)

    @contextmanager
    def inside(self, path: str) -> Iterator[None]:
        depth = len(self.modules)
        self.push(path)
        try:
            yield
        finally:
            # Ctrl-C skips the hooks that would pop the modules.
            while len(self.modules) > depth:
                self.pop()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self.inside(""):
            return self.network(*args, **kwargs)

    def forward(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Calls the network's `forward`, whose inputs and outputs have places too."""
        bound, seen = inspect.signature(method).bind(*args, **kwargs), set()
        for name, value in bound.arguments.items():
            # One tensor that is given twice needs two origins.
            if is_float(value) and id(value) in seen:
                value = bound.arguments[name] = value.view_as(value)
            seen.add(id(value))
            for number, x in enumerate(filter(is_float, list_leaves(value))):
                index = self.find_end(Place("", "input", settings=(name, str(number))))
                self.origins[x] = Origin() if index is None else Origin(index)
        results = method(*bound.args, **bound.kwargs)

        leaves, shape = pytree.tree_flatten(results)
        with self.paused():
            visited = [self._visit_output(x) if is_float(x) else x for x in leaves]
        is_changed = any(new is not old for new, old in zip(visited, leaves, strict=True))
        return pytree.tree_unflatten(visited, shape) if is_changed else results

    @contextmanager
    def paused(self) -> Iterator[None]:
        modules, self.modules = self.modules, []
        try:
            yield
        finally:
            self.modules = modules

    def _visit_output(self, x: Tensor) -> Tensor:
        origin = self.origins.get(x)
        if not isinstance(origin, Origin):
            return x
        index = self.find_end(Place("", "output", operands=(origin,)))
        return x if index is None else self.visit_operand(f"{self.places.sites[index]}:0", x)

    def _describe(self, call: Call) -> Place:
        origins = [self.origins.get(x, Origin()) for x in call.operands]
        constants = [each for each in origins if isinstance(each, Constant)]
        return Place(
            self.modules[-1],
            call.name,
            tuple(constant.name for constant in constants),
            tuple(each for each in origins if isinstance(each, Origin)),
            sum((constant.settings for constant in constants), call.settings),
        )

    def _derive_constants(self, call: Call) -> Any:
        results, first = call.run(), self.origins[call.tensors[0]]
        for number, x in enumerate(list_leaves(results)):
            if isinstance(x, Tensor) and x not in self.origins:
                # A constant that each pass computes from its last value must not grow.
                settings = (*first.settings, *call.settings, str(number))[-32:]
                self.origins[x] = Constant(first.name, settings)
        return results

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.modules:
            return function(*args, **kwargs)
        if function in EXPANSIONS:
            with self:
                return EXPANSIONS[function](*args, **kwargs)
        call = Call(function, args, kwargs)
        if call.tensors and all(isinstance(self.origins.get(x), Constant) for x in call.tensors):
            return self._derive_constants(call)
        if not call.operands:
            return call.run()
        place = self._describe(call)
        index, results = self.make(call, place)
        changed = args[0] if call.name == "setitem" else results
        for number, x in enumerate(filter(is_float, list_leaves(changed))):
            # Dropout outside training returns its operand, which stays what it was.
            if changed is not results or not is_untouched(call, x):
                self.origins[x] = self.places.get_origin(place, index, number)
        return results


def is_untouched(call: Call, result: Tensor) -> bool:
    is_written = call.is_in_place and "dropout" not in call.name
    return not is_written and any(result is x for x in call.operands)
