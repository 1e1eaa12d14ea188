"""What `optimize`, `quantize` and `compile` did, as objects and as a summary for a terminal."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

JUDGED_ON = {
    "unseen": "samples that did not calibrate",
    "calibration": "samples that also calibrated",
    "given": "samples",
    "generated": "generated inputs, since there is no --data",
}


@dataclass(frozen=True)
class Counts:
    """What the target would launch for a model."""

    kernels: int
    conversions: int
    """Kernels that only quantize or dequantize."""
    anchors: int
    """Convolutions and matrix products."""
    float_anchors: int


@dataclass(frozen=True)
class Entry:
    """An edit, a supergroup or a refusal."""

    id: str
    pass_name: str
    kind: Literal["exact", "rounding", "requantizing", "refused"]
    nodes: list[str]
    reason: str

    @property
    def rule(self) -> str:
        return self.id.partition(":")[0]


@dataclass(frozen=True)
class Launch:
    """One kernel launch of an engine."""

    family: str
    label: str
    tensor_cores: bool
    estimated_us: float
    """By the cost model, not by a clock."""


@dataclass(frozen=True)
class Output:
    """An output of the model, or the part `begin:end` of it along `axis`."""

    name: str
    error: float
    """The root mean square of the difference from the input model, over that of its values."""
    axis: int | None = None
    begin: int | None = None
    end: int | None = None
    before: str | None = None
    """For a tensor that is no output: the op, such as TopK, that it is judged ahead of."""

    @property
    def label(self) -> str:
        if self.axis is None:
            return self.name
        return f"{self.name}[{':, ' * self.axis}{self.begin}:{self.end}]"


@dataclass(frozen=True)
class Layer:
    """The result of a convolution or matrix product."""

    id: str
    nodes: list[str]
    error: float
    """As for an output, so it includes the error of all that came before."""


@dataclass(frozen=True)
class Report:
    """`str(report)` is the summary that the command prints."""

    target: str
    before: Counts
    after: Counts
    edits: list[Entry]
    supergroups: list[Entry]
    refusals: list[Entry]
    launches: list[Launch]
    arena_bytes: int
    live_bytes: int
    """The most of the arena that is in use at one launch."""
    samples: int
    judged_samples: int
    missing_ranges: int
    """How many tensors stay float only for want of a range."""
    outputs: list[Output]
    layers: list[Layer]
    denied: list[str]
    """The edits and rules that verification ruled out."""
    judged_on: str
    """A key of `JUDGED_ON`, or empty if nothing was measured."""
    judged_optimized: bool
    """Whether ONNX Runtime's optimizations were on."""
    unjudged: str
    """Why nothing was measured."""
    max_error: float | None
    calibrator: str
    """The calibrator, if verification has added a headroom to it."""
    rounding_noise: float | None
    """The error that the input's own rounding causes, if that has widened the budget."""
    time_ratio: float | None
    """The result's time in ONNX Runtime over the input's, on this machine."""
    input_bytes: int
    output_bytes: int

    def __str__(self) -> str:
        return "\n".join(printable(line) for line in _summarize(self))


def parse_report(text: str) -> Report:
    fields = json.loads(text)

    def entries(rows: list[dict[str, Any]]) -> list[Entry]:
        return [Entry(e["id"], e["pass"], e["kind"], e["nodes"], e["reason"]) for e in rows]

    del fields["version"]
    return Report(
        **fields
        | {key: Counts(**fields[key]) for key in ("before", "after")}
        | {key: entries(fields[key]) for key in ("edits", "supergroups", "refusals")}
        | {
            key: [row(**values) for values in fields[key]]
            for key, row in [("launches", Launch), ("outputs", Output), ("layers", Layer)]
        }
    )


def printable(text: str) -> str:
    """Escapes the control characters that a node's name may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _tally(names: Iterable[str], most: int = 6) -> str:
    counts = Counter(names).most_common()
    rest = sum(count for _, count in counts[most:])
    parts = [f"{count} x {name}" for name, count in counts[:most]]
    return ", ".join(parts + [f"{rest} more"] * bool(rest))


def _by_rule(entries: Iterable[Entry]) -> Iterator[str]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.rule].append(entry)
    for first, *others in groups.values():
        more = f" (and {len(others)} more)" if others else ""
        yield f"  {first.id}{more}"
        yield f"      {first.reason}"


def _error(error: float) -> str:
    return f"{error:.2%} ({-20 * math.log10(error):.1f} dB)" if error else "none"


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def _errors(report: Report, most: int = 6) -> Iterator[str]:
    where = " as ONNX Runtime runs it" * report.judged_optimized
    samples = f"{report.judged_samples} {JUDGED_ON[report.judged_on]}"
    yield f"Error against the input model{where}, on {samples}:"
    for output in sorted(report.outputs, key=lambda output: -output.error)[:most]:
        ahead = f", ahead of a {output.before}" if output.before else ""
        yield f"  {output.label}{ahead}: {_error(output.error)}"
    if report.layers:
        worst = max(report.layers, key=lambda layer: layer.error)
        yield f"  worst of {len(report.layers)} layers, {worst.id}: {_error(worst.error)}"
    if report.rounding_noise:
        noise = _error(report.rounding_noise)
        yield f"  The input's own rounding noise is {noise}, and any edit draws it anew."


def _verdict(report: Report, most: int = 12) -> Iterator[str]:
    if report.outputs:
        yield from _errors(report)
    else:
        yield f"Nothing was measured: {report.unjudged or 'verification is off'}."
    if report.samples:
        yield f"Calibrated on {report.samples} sample{'s' * (report.samples != 1)}."
    if report.calibrator:
        yield f"Other samples were clipped, so the calibrator is {report.calibrator}."
    yield f"Size: {_size(report.input_bytes)} -> {_size(report.output_bytes)}"
    if report.time_ratio:
        slower = ", so it is SLOWER" * (report.time_ratio > 1)
        yield f"Time in ONNX Runtime here: {report.time_ratio:.2f} of the input's{slower}"
    if report.denied:
        why = (
            f"to stay within {report.max_error:.1%} and no slower"
            if report.outputs
            else "as unsafe"
        )
        yield f"Denied {why} (the tensors of a denied quantize-... edit stay float):"
        yield from (f"  {name}" for name in report.denied[:most])
        if len(report.denied) > most:
            yield f"  and {len(report.denied) - most} more, which --report lists"


def _summarize(report: Report) -> Iterator[str]:
    yield from _verdict(report)
    if report.missing_ranges:
        yield f"Tensors that stay float for want of a range: {report.missing_ranges}. Give --data."
    yield ""
    passes = defaultdict(list)
    for edit in report.edits:
        passes[edit.pass_name].append(f"{edit.rule} ({edit.kind})")
    for name, rules in passes.items():
        yield f"{name.removeprefix('qfuse-'):21}{_tally(rules)}"
    if not report.edits:
        yield "No edits."
    if report.supergroups:
        yield f"{'fuse-supergroups':21}{_tally(group.reason for group in report.supergroups)}"

    before, after = report.before, report.after
    yield ""
    yield f"{'kernels':21}{before.kernels} -> {len(report.launches) or after.kernels}"
    yield f"{'lone Q or DQ':21}{before.conversions} -> {after.conversions}"
    yield f"{'float layers':21}{before.float_anchors} -> {after.float_anchors} of {after.anchors}"
    if report.launches:
        yield f"{'on tensor cores':21}{sum(k.tensor_cores for k in report.launches)} launches"
        total = sum(launch.estimated_us for launch in report.launches)
        yield f"{'estimated time':21}{total:.0f} us, by the cost model. The costliest launches:"
        for launch in sorted(report.launches, key=lambda each: -each.estimated_us)[:3]:
            nodes = shorten(launch.label, 70, placeholder=" ...")
            yield f"{launch.estimated_us:23.1f} us  {launch.family}  {nodes}".rstrip()

    if lossy := [edit for edit in report.edits if edit.kind == "requantizing"]:
        yield ""
        repairs = not any(re.match("qfuse-(apply-recipe|quantize-)", name) for name in passes)
        yield "These edits change values. Forbid one with --keep ID" + (
            ", or all with --exact:" if repairs else ":"
        )
        yield from _by_rule(lossy)
    if report.refusals:
        yield ""
        yield "Left as it was (--report FILE lists every case):"
        yield from _by_rule(report.refusals)
