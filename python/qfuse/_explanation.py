"""What `explain` and `diff` found, as objects and as text for a terminal."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from qfuse._report import printable


@dataclass(frozen=True)
class Edge:
    step: int
    """The index of the step that writes the tensor."""
    integer: bool
    shape: str


@dataclass(frozen=True)
class Step:
    """A kernel, or an input, output or free view of the model."""

    kind: Literal["input", "output", "view", "kernel", "conversion", "reformat"]
    integer: bool
    anchor: bool
    ops: list[str]
    nodes: list[str]
    cost: float
    """Milliseconds if the explanation is measured, and else an estimated share of the whole."""
    inputs: list[Edge]
    launches: list[int]
    """For the target cuda: the launches that compute the step."""

    @property
    def label(self) -> str:
        return " + ".join(self.ops) or self.kind


@dataclass(frozen=True)
class Finding:
    """All instances of one reason for a model to be slow or, if `warning`, wrong or refused."""

    cause: str
    warning: bool
    instances: int
    cost: float
    reason: str
    blocks: str
    fix: str
    fix_kind: Literal["exact", "rounding", "requantizing"]
    nodes: list[str]
    modules: list[str]
    steps: list[int]

    @property
    def effect(self) -> str:
        return {
            "exact": "It changes no value.",
            "rounding": "It changes values only by rounding.",
            "requantizing": "It changes values slightly.",
        }[self.fix_kind]


@dataclass(frozen=True)
class Explanation:
    """`str(explanation)` is what the command prints, and `json` what `--json` does."""

    basis: str
    measured: bool
    kernels: int
    conversions: int
    anchors: int
    float_anchors: int
    findings: list[Finding]
    steps: list[Step]
    json: dict[str, Any] = field(repr=False)

    @property
    def summary(self) -> str:
        return (
            f"{self.kernels} kernels, {self.conversions} lone Q or DQ, "
            f"{self.float_anchors} of {self.anchors} layers in float"
        )

    def format_cost(self, cost: float) -> str:
        if self.measured:
            return f"{cost:.3f} ms"
        return f"about {cost:.0%} of the time" if cost >= 0.005 else "little time"

    def headline(self, finding: Finding) -> str:
        places = f"{finding.instances} place{'s' * (finding.instances != 1)}"
        return f"{places}, {'warning' if finding.warning else self.format_cost(finding.cost)}"

    def __str__(self) -> str:
        return "\n".join(printable(line) for line in _explain(self))


@dataclass(frozen=True)
class LayerDifference:
    a: Step
    b: Step
    differences: list[Literal["precision", "result", "fusion"]]


@dataclass(frozen=True)
class Difference:
    a: Explanation
    b: Explanation
    layers: list[LayerDifference]
    """The layers that both have, but run differently."""
    only_a: list[Step]
    only_b: list[Step]
    json: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return "\n".join(printable(line) for line in _compare(self))


def parse_explanation(fields: dict[str, Any]) -> Explanation:
    keys = "basis", "measured", "kernels", "conversions", "anchors", "float_anchors"
    return Explanation(
        **{key: fields[key] for key in keys},
        findings=[Finding(**finding) for finding in fields["findings"]],
        steps=[
            Step(**step | {"inputs": [Edge(**edge) for edge in step["inputs"]]})
            for step in fields["steps"]
        ],
        json=fields,
    )


def parse_difference(fields: dict[str, Any]) -> Difference:
    a, b = parse_explanation(fields["a"]), parse_explanation(fields["b"])
    return Difference(
        a,
        b,
        [
            LayerDifference(a.steps[row["a"]], b.steps[row["b"]], row["differences"])
            for row in fields["layers"]
        ],
        [a.steps[index] for index in fields["only_a"]],
        [b.steps[index] for index in fields["only_b"]],
        fields,
    )


def _some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _field(title: str, text: str) -> Iterator[str]:
    yield from textwrap.wrap(
        printable(text),
        100,
        initial_indent=f"   {title:9}",
        subsequent_indent=" " * 12,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _explain(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.summary}."
    yield f"From {explanation.basis}."
    for number, finding in enumerate(explanation.findings, 1):
        yield ""
        yield f"{number}. {finding.cause}: {explanation.headline(finding)}"
        yield from _field("Why", finding.reason)
        yield from _field("Blocks", finding.blocks)
        yield from _field("Fix", finding.fix and f"{finding.fix} {finding.effect}")
        yield from _field("Modules", _some(finding.modules))
        yield from _field("Nodes", _some(finding.nodes))
    if not explanation.findings:
        yield "No findings."


def _describe(side: Explanation, layer: Step) -> str:
    writes = any(e.integer and side.steps[e.step] is layer for s in side.steps for e in s.inputs)
    time = f", {side.format_cost(layer.cost)}" if side.measured else ""
    return (
        f"{layer.label} in {'int8' if layer.integer else 'float'}, "
        f"writing {'int8' if writes else 'float'}{time}"
    )


def _compare(difference: Difference, most: int = 20) -> Iterator[str]:
    sides = {"A": (difference.a, difference.only_a), "B": (difference.b, difference.only_b)}
    for name, (side, _) in sides.items():
        time = f", {side.format_cost(sum(s.cost for s in side.steps))}" if side.measured else ""
        yield f"{name}: {side.summary}{time}. From {side.basis}."

    yield ""
    yield f"Layers that differ: {len(difference.layers)}"
    for layer in difference.layers[:most]:
        yield f"  {_some(layer.a.nodes[:1])}: {', '.join(layer.differences)}"
        yield f"      A: {_describe(difference.a, layer.a)}"
        yield f"      B: {_describe(difference.b, layer.b)}"
    if difference.layers[most:]:
        yield f"  and {len(difference.layers) - most} more, which --json lists"

    for name, (side, extra) in sides.items():
        if extra:
            yield ""
            yield f"Only in {name}:"
        groups = defaultdict(list)
        for step in extra:
            precision = " in int8" if step.integer else " in float"
            groups[step.label + precision * (step.kind == "kernel")].append(step)
        for label, steps in sorted(groups.items(), key=lambda group: -len(group[1])):
            cost = sum(step.cost for step in steps)
            names = _some([node for step in steps for node in step.nodes[:1]], 3)
            yield f"  {len(steps)} x {label}{f', {side.format_cost(cost)}' * (cost > 0)}: {names}"
