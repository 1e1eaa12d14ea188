"""Which tensors of a network are quantized, as a checkpoint stores it."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from qfuse._core import Error
from qfuse.torch._places import Origin, Place, Places

VERSION = 2


@dataclass(frozen=True)
class Grid:
    """One scale, or with an `axis` one per channel, that any number of quantizers share."""

    size: int
    low: int
    high: int
    zero_point: int = 0
    axis: int = 0
    follows: bool = False
    """Whether the model stores, in place of each scale, the share of the weight's largest
    magnitude at which the grid ends."""

    def get_scale(self, stored: Tensor, x: Tensor) -> Tensor:
        if not self.follows:
            return stored
        rows = x.detach().movedim(self.axis, 0).reshape(self.size, -1)
        largest = torch.maximum(rows.amax(1), -rows.amin(1)).float()
        # Zeros take any scale. A large one leaves room for the bias in an int32.
        return stored * torch.where(largest > 2**-100, largest / self.high, 1)


@dataclass
class Plan:
    """Operands go by SITE:N, and grids by their index."""

    grids: list[Grid] = field(default_factory=list)
    places: Places = field(default_factory=Places)
    operands: dict[str, list[int]] = field(default_factory=dict)
    """The grids that an activation is rounded to, in turn."""
    weights: dict[str, int] = field(default_factory=dict)
    relus: dict[str, int] = field(default_factory=dict)
    """By the site of a Relu, the grid that all its readers round to first."""

    def encode(self) -> Tensor:
        grids = [asdict(grid) for grid in self.grids]
        return _encode(VERSION, vars(self) | {"grids": grids, "places": self.places.places})


@dataclass
class CountedPlan:
    """Version 1, whose sites are MODULE/FUNCTION#N for the Nth such call that the module makes."""

    grids: list[Grid]
    results: dict[str, int]
    operands: dict[str, int]
    weights: dict[str, int]
    inputs: dict[str, int]

    def encode(self) -> Tensor:
        grids = [{k: v for k, v in asdict(grid).items() if k != "follows"} for grid in self.grids]
        return _encode(1, vars(self) | {"grids": grids})


def _encode(version: int, fields: dict[str, Any]) -> Tensor:
    text = json.dumps({"version": version} | fields, separators=(",", ":"))
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8).clone()


def decode(stored: Tensor) -> Plan | CountedPlan:
    fields = json.loads(bytes(stored.tolist()))
    if (version := fields.pop("version")) not in (1, VERSION):
        raise Error(f"the checkpoint has version {version}; this qfuse reads up to {VERSION}")
    grids = [Grid(**grid) for grid in fields.pop("grids")]
    if version == 1:
        return CountedPlan(grids, **fields)
    places = Places(
        Place(module, function, tuple(weights), tuple(Origin(*o) for o in origins), tuple(settings))
        for module, function, weights, origins, settings in fields.pop("places")
    )
    return Plan(grids, places, **fields)
