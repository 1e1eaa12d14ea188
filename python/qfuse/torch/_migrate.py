"""Finding the quantizers of a checkpoint of version 1, by counting calls once as it did."""

from collections import Counter
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from qfuse._core import Error
from qfuse.torch._batches import Example, evaluating
from qfuse.torch._calls import Call, is_float, list_leaves, map_floats
from qfuse.torch._plan import CountedPlan, Plan
from qfuse.torch._recording import Recording


class _Migrating(Recording):
    """A tensor that version 1 would have rounded hands its grids to the calls that read it."""

    def __init__(self, network: nn.Module, old: CountedPlan) -> None:
        super().__init__(network)
        self.old, self.plan = old, Plan(old.grids, self.places)
        self.counts: Counter[str] = Counter()
        self.grids = WeakIdKeyDictionary()
        self.site = ""
        """That of version 1 for the running call."""
        self.missing = set(old.weights)

    def add_grids(self, table: dict[str, int], site: str, tree: Any) -> Any:
        def visit(number: int, x: Tensor) -> Tensor:
            if (grid := table.get(f"{site}:{number}")) is None:
                return x
            alias = x.view_as(x)
            self.grids[alias] = [*self.grids.get(x, ()), grid]
            if x in self.origins:
                self.origins[alias] = self.origins[x]
            return alias

        return map_floats(visit, tree)

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        if grids := self.grids.get(x):
            self.plan.operands[name] = grids
        return x

    def note(self, call: Call, site: str | None, results: list[Tensor]) -> None:
        if site is None:
            return
        if site in self.views:
            self.grids.update((y, self.grids.get(call.operands[0], [])) for y in results)
            return
        for number, x in enumerate(call.operands):
            self.visit_operand(f"{site}:{number}", x)
        self.grids.update((y, []) for y in results)
        if self.site in self.old.weights:
            self.plan.weights[f"{site}:1"] = self.old.weights[self.site]
        if self.site in self.old.inputs:
            self.plan.operands.setdefault(f"{site}:0", [self.old.inputs[self.site]])

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        has_floats = any(map(is_float, list_leaves((args, kwargs))))
        if self.site or not self.modules or not has_floats:
            return super().__torch_function__(function, types, args, kwargs)
        kind = f"{self.modules[-1]}/{getattr(function, '__name__', '').strip('_')}"
        site = self.site = f"{kind}#{self.counts[kind]}"
        self.counts[kind] += 1
        self.missing.discard(site)
        args, kwargs = self.add_grids(self.old.operands, site, (args, kwargs))
        results = super().__torch_function__(function, types, args, kwargs)
        self.site = ""
        return self.add_grids(self.old.results, site, results)


def migrate(
    network: nn.Module, old: CountedPlan, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Plan:
    """The same quantizers, with their scales where they were. Those of weights stay fixed."""
    with evaluating(network):
        own = _Migrating(network, old)
        own.run(*own.add_grids(old.results, "input", tuple(Example(args, kwargs).copy())))
    if own.missing:
        raise Error(
            f"the checkpoint has version 1 and quantizes {min(own.missing)}, which this call does "
            "not reach: call the model once on a batch like those that calibrated it"
        )
    return own.plan
