"""One call of a PyTorch function, however it was spelled."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

LAYERS = {
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "linear"], 0),
    **dict.fromkeys(["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], 1),
}
"""The functions whose second argument is a weight, and its axis of output channels."""
PRODUCTS = {"addmm", "baddbmm", "bmm", "matmul", "mm"}
"""The functions that multiply matrices, of which one may be a weight."""

_RANKS = {"input": 0, "self": 0, "running_mean": 1, "running_var": 2, "weight": 3, "bias": 5}
"""Where a keyword stands in PyTorch's signatures. Others come before a bias, by their names."""

Replace = Callable[[int, Tensor], Tensor]


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def list_leaves(tree: Any) -> list[Any]:
    if isinstance(tree, slice):
        return [tree.start, tree.stop, tree.step]
    if isinstance(tree, tuple | list):
        return [leaf for each in tree for leaf in list_leaves(each)]
    return list_leaves(list(tree.values())) if isinstance(tree, dict) else [tree]


def map_floats(replace: Replace, tree: Any) -> Any:
    """`tree` with each float tensor in it replaced, given its number and itself."""
    count = -1

    def visit(value: Any) -> Any:
        nonlocal count
        if is_float(value):
            count += 1
            return replace(count, value)
        if type(value) is dict:
            return {key: visit(each) for key, each in value.items()}
        if isinstance(value, tuple | list) and any(map(is_float, list_leaves(value))):
            items = [visit(each) for each in value]
            return getattr(type(value), "_make", type(value))(items)
        return value

    return visit(tree)


class Call:
    """Its *operands* are its float tensors, in the order of the function's parameters."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.function, self.args = function, args
        self.kwargs = {key: kwargs[key] for key in sorted(kwargs, key=self._rank)}
        spelled: str = getattr(function, "__name__", "")
        self.name = spelled.strip("_")
        self.is_in_place = (spelled.endswith("_") and not spelled.endswith("__")) or bool(
            kwargs.get("inplace")
        )
        leaves = list_leaves((args, self.kwargs))
        self.tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        self.operands = [x for x in self.tensors if x.is_floating_point()]
        self.settings = tuple(
            str(leaf) for leaf in leaves if leaf is None or isinstance(leaf, int | float | str)
        )

    @staticmethod
    def _rank(keyword: str) -> tuple[int, str]:
        return _RANKS.get(keyword, 4), keyword

    def replace_operands(self, replace: Replace) -> None:
        """An operand that the call changes is overwritten, so that its aliases see the change."""

        def visit(number: int, x: Tensor) -> Tensor:
            new = replace(number, x)
            return x.copy_(new) if self.is_in_place and number == 0 and new is not x else new

        self.args, self.kwargs = map_floats(visit, (self.args, self.kwargs))

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)
