"""Recognizing a call by how its operands were computed.

Calibration lists the calls of one forward pass as *places*. Any later call is looked up by its
function, its weights and the origins of its operands. Nothing is counted, so it does not matter
which other calls a pass makes, how often a loop runs, or on which thread.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Origin(NamedTuple):
    """Where a tensor comes from. A call that has no place hands on the origin of an operand."""

    place: int = -1
    result: int = 0
    source: str = ""
    """The name of the last weight that has gone into it."""


class Constant(NamedTuple):
    """A parameter or buffer, or a tensor that is computed from such alone."""

    name: str
    settings: tuple[str, ...] = ()
    """Those of the calls that have computed it."""


class Place(NamedTuple):
    module: str
    function: str
    weights: tuple[str, ...] = ()
    """The names of its constant operands."""
    operands: tuple[Origin, ...] = ()
    """The origins of the others."""
    settings: tuple[str, ...] = ()
    """Its arguments that are no tensors. They may follow the shapes, so they only break ties."""

    @property
    def key(self) -> tuple[object, ...]:
        """What a call must have in common with its place."""
        if self.weights:
            # Folding a batch norm gives a layer a bias.
            return self.function, self.weights[0], len(self.operands)
        return self.function, *(origin.source for origin in self.operands)


def _count_equal(first: Iterable[object], second: Iterable[object]) -> int:
    return sum(a == b for a, b in zip(first, second, strict=False))


class Places:
    """In the order of the pass. A place's *site* is its name: MODULE/FUNCTION#INDEX."""

    def __init__(self, places: Iterable[Place] = ()) -> None:
        self.places: list[Place] = []
        self.sites: list[str] = []
        self._indices: dict[Place, int] = {}
        self._by_key: dict[tuple[object, ...], list[int]] = defaultdict(list)
        self._first_uses: dict[str, float] = {"": -1}
        for place in places:
            self.add(place)

    def add(self, place: Place) -> int:
        """A call that repeats an earlier one has that one's place."""
        index = self._indices.setdefault(place, len(self.places))
        if index == len(self.places):
            self.places.append(place)
            self.sites.append(f"{place.module}/{place.function}#{index}")
            self._by_key[place.key].append(index)
            for name in place.weights[:1]:
                self._first_uses.setdefault(name, index)
        return index

    def find_same(self, call: Place) -> int | None:
        return self._indices.get(call)

    def find(self, call: Place) -> int | None:
        """The place that is most like `call`. Of equals, a longer loop repeats the last."""
        if (same := self.find_same(call)) is not None:
            return same
        ranked = [
            (
                _count_equal(place.weights, call.weights),
                _count_equal(place.operands, call.operands),
                _count_equal(*([o.source for o in each.operands] for each in (place, call))),
                place.module == call.module,
                _count_equal(place.settings, call.settings),
                index,
            )
            for index in self._by_key.get(call.key, ())
            if (place := self.places[index]).weights
            or place.module == call.module
            or place.operands == call.operands
        ]
        return max(ranked)[-1] if ranked else None

    def get_origin(self, call: Place, index: int | None, result: int) -> Origin:
        """The origin of a result of `call`, which has the place `index`."""
        latest = max(
            call.operands,
            key=lambda origin: (self._first_uses.get(origin.source, math.inf), origin.place),
            default=Origin(),
        )
        source = call.weights[0] if call.weights else latest.source
        return latest._replace(source=source) if index is None else Origin(index, result, source)


def get_module(site: str) -> str:
    """The path in a site, or in the name SITE:N of an operand."""
    return site.rpartition("/")[0]


def get_function(site: str) -> str:
    return site.rpartition("/")[2].partition("#")[0]
