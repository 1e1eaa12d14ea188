"""Passes in float that take note of what a network does."""

from collections import defaultdict
from collections.abc import Container
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from qfuse.torch._batches import is_mask
from qfuse.torch._calls import Call, is_float, list_leaves
from qfuse.torch._locate import find_caller
from qfuse.torch._passes import Pass, is_untouched
from qfuse.torch._places import Constant, Place, Places

READS_VALUES = {"__bool__", "__contains__", "__float__", "__index__", "__int__", "item", "tolist"}
Answers = dict[tuple[str, str], list[Any]]
"""What Python has read of tensors, in order, by the function and the line."""


def _is_view(call: Call, results: list[Tensor]) -> bool:
    storages = {id(x.untyped_storage()) for x in call.operands}
    return not call.is_in_place and any(id(y.untyped_storage()) in storages for y in results)


class Recording(Pass):
    """Gives each call a place."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network, Places())
        self.views: set[str] = set()
        """The sites of calls whose results share memory with an operand."""
        self.lines: dict[str, str] = {}

    def find_end(self, place: Place) -> int:
        return self.places.add(place)

    def note(self, call: Call, site: str | None, results: list[Tensor]) -> None:
        """Follows each call, which has no site if it did nothing."""

    def make(self, call: Call, place: Place) -> tuple[int | None, Any]:
        results, index, site = call.run(), None, None
        floats = list(filter(is_float, list_leaves(results)))
        if not all(is_untouched(call, y) for y in floats):
            index = self.places.add(place)
            site = self.places.sites[index]
            self.lines[site] = find_caller()
            if _is_view(call, floats):
                self.views.add(site)
        self.note(call, site, floats)
        return index, results


class Rehearsal(Pass):
    """Finds the values that tracing cannot: of weights, and of what Python reads.

    A value that depends on an input other than a mask is left out, since no graph could hold it.
    """

    def __init__(self, network: nn.Module, places: Places, weights: Container[str] = ()) -> None:
        super().__init__(network, places)
        self.wanted = weights
        self.constants: dict[str, list[Tensor]] = defaultdict(list)
        """By operand, the value that each call gave it."""
        self.answers: Answers = defaultdict(list)
        self.varying = WeakIdKeyDictionary()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for x in list_leaves((args, kwargs)):
            if isinstance(x, Tensor) and not is_mask(x):
                self.varying[x] = True
        return super().run(args, kwargs)

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        if name in self.wanted or isinstance(self.origins.get(x), Constant):
            self.constants[name].append(x)
        return x

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        varies = any(
            isinstance(x, Tensor) and x in self.varying for x in list_leaves((args, kwargs))
        )
        results = super().__torch_function__(function, types, args, kwargs)
        if name in READS_VALUES and not varies:
            self.answers[name, find_caller()].append(results)
        for y in list_leaves(args[0] if name == "__setitem__" else results) if varies else ():
            if isinstance(y, Tensor):
                self.varying[y] = True
        return results
