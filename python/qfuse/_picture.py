"""Explanations as an SVG picture or an HTML page. Every name is escaped here."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from qfuse._core import Error
from qfuse._explanation import Explanation, Step
from qfuse._layout import Layout, lay_out
from qfuse._report import printable

MAX_STEPS = 3000
NAME_LENGTH = 30
MAX_NAMED_INPUTS = 12
# At the font sizes of _picture.css.
LABEL_WIDTH, NAME_WIDTH, BOX_HEIGHT = 7.6, 5.6, 34


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    body: str


def _text(text: str) -> str:
    return html.escape(printable(text))


def _name(step: Step) -> str:
    name = printable(step.nodes[0]) if step.nodes else ""
    # PyTorch ends a name with the op's type, which the label shows.
    name = (name.startswith("/") and name.rpartition("/")[0]) or name
    return name if len(name) <= NAME_LENGTH else "…" + name[1 - NAME_LENGTH :]


def _class(step: Step) -> str:
    return ("integer" if step.integer else "float") if step.kind == "kernel" else step.kind


def check_size(explanation: Explanation) -> None:
    steps = explanation.steps
    if len(steps) > MAX_STEPS:
        raise Error(f"a picture holds {MAX_STEPS} steps, but this has {len(steps)}; use --json")


def _draw_edges(explanation: Explanation, layout: Layout) -> Iterator[str]:
    steps = explanation.steps
    for index, step in enumerate(steps):
        unrouted = []
        for edge in step.inputs:
            kind = "integer" if edge.integer else "float"
            if spline := layout.splines.get((edge.step, index)):
                start, *rest = (f"{x:.1f},{y:.1f}" for x, y in spline)
                yield (
                    f'<path class="edge {kind}" d="M{start} C{" ".join(rest)}">'
                    f"<title>{kind} {_text(edge.shape)}</title></path>"
                )
            else:
                unrouted.append(_name(steps[edge.step]) or steps[edge.step].label)
        if unrouted:
            x, y = layout.centres[index]
            names = "&#10;".join(map(_text, unrouted[:MAX_NAMED_INPUTS]))
            yield (
                f'<text class="name" x="{x + 36:.1f}" y="{y - BOX_HEIGHT / 2 - 3:.1f}">'
                f"{len(unrouted)} from above<title>{names}</title></text>"
            )


def _draw(explanation: Explanation, prefix: str) -> Drawing:
    check_size(explanation)
    steps = explanation.steps
    widths = [16 + max(LABEL_WIDTH * len(s.label), NAME_WIDTH * len(_name(s))) for s in steps]
    layout = lay_out(widths, BOX_HEIGHT, [[edge.step for edge in step.inputs] for step in steps])

    blamed: dict[int, list[str]] = {}
    for number, finding in enumerate(explanation.findings, 1):
        for index in finding.steps:
            blamed.setdefault(index, []).append(str(number))

    parts = list(_draw_edges(explanation, layout))
    for index, (step, own, (x, y)) in enumerate(zip(steps, widths, layout.centres, strict=True)):
        numbers = blamed.get(index, [])
        badge = f'<text class="badge" x="{own / 2 + 3:.1f}" y="-7">{",".join(numbers)}</text>'
        parts.append(
            f'<g id="{prefix}-{index}" class="step {_class(step)}" '
            f'data-findings="{" ".join(numbers)}" transform="translate({x:.1f},{y:.1f})">'
            f"<title>{'&#10;'.join(map(_text, step.nodes))}</title>"
            f'<rect x="{-own / 2:.1f}" y="{-BOX_HEIGHT / 2}" width="{own:.1f}" '
            f'height="{BOX_HEIGHT}" rx="5"/>'
            f'<text class="label" y="-2">{_text(step.label)}</text>'
            f'<text class="name" y="11">{_text(_name(step))}</text>{badge * bool(numbers)}</g>'
        )
    body = "\n".join(parts)
    return Drawing(
        layout.width + 60, layout.height + 20, f'<g transform="translate(20,10)">{body}</g>'
    )


def _resource(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _svg(width: float, height: float, body: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}">{body}</svg>'
    )


def to_svg(sides: Mapping[str, Explanation]) -> str:
    """The graphs side by side, each below its findings."""
    columns = []
    left = height = 0.0
    top = 70 + 16 * max(len(side.findings) for side in sides.values())
    for title, side in sides.items():
        drawing = _draw(side, title.lower())
        lines = [f"{title}: {side.summary}", f"From {side.basis}"]
        lines += [f"{n}. {f.cause}: {side.headline(f)}" for n, f in enumerate(side.findings, 1)]
        texts = "".join(
            f'<text class="caption" x="20" y="{24 + 16 * row}">{_text(line)}</text>'
            for row, line in enumerate(lines)
        )
        columns.append(
            f'<g transform="translate({left:.0f},0)">{texts}'
            f'<g transform="translate(0,{top})">{drawing.body}</g></g>'
        )
        left += max(drawing.width, 40 + 7 * max(map(len, lines)))
        height = max(height, top + drawing.height)
    backdrop = (
        f'<style>{_resource("_picture.css")}</style><rect width="100%" height="100%" fill="white"/>'
    )
    return _svg(left, height, backdrop + "".join(columns)) + "\n"


def _findings(title: str, side: Explanation) -> Iterator[str]:
    yield f"<h2>{title}</h2>"
    if not side.findings:
        yield "<p>No findings.</p>"
    for number, finding in enumerate(side.findings, 1):
        steps = {node: index for index in finding.steps for node in side.steps[index].nodes}
        links = (
            f'<li><a href="#{title.lower()}-{steps[node]}">{_text(node)}</a></li>'
            if node in steps
            else f"<li>{_text(node)}</li>"
            for node in finding.nodes
        )
        modules = f"<p>Modules: {_text(', '.join(finding.modules))}</p>" * bool(finding.modules)
        blocks = f"<p><b>Blocks</b> {_text(finding.blocks)}</p>" * bool(finding.blocks)
        fix = f"<p><b>Fix</b> {_text(finding.fix)} {finding.effect}</p>" * bool(finding.fix)
        yield (
            f'<article class="{"warning" * finding.warning}" data-side="{title.lower()}" '
            f'data-number="{number}"><h3><button>{number}. {finding.cause}</button> '
            f"<small>{side.headline(finding)}</small></h3><p>{_text(finding.reason)}</p>{blocks}"
            f"{fix}<details><summary>{len(finding.nodes)} nodes</summary>"
            f"<ul>{''.join(links)}</ul>{modules}</details></article>"
        )


def to_html(heading: str, sides: Mapping[str, Explanation], note: str) -> str:
    panes = []
    for title, side in sides.items():
        drawing = _draw(side, title.lower())
        panes.append(
            f'<section id="{title.lower()}"><header><b>{title}</b> {side.summary}'
            '<span><button data-zoom="0.7" aria-label="Zoom out">&minus;</button>'
            '<button data-zoom="1.4" aria-label="Zoom in">+</button></span></header>'
            f"<div>{_svg(drawing.width, drawing.height, drawing.body)}</div></section>"
        )
    findings = "\n".join(line for title, side in sides.items() for line in _findings(title, side))
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{_text(heading)}</title>
<meta name="viewport" content="width=device-width">
<style>{_resource("_picture.css")}</style></head>
<body><aside><h1>{_text(heading)}</h1>
<p>From {_text(next(iter(sides.values())).basis)}. {_text(note)}</p>
<p class="legend"><i class="integer">int8</i> <i class="float">float</i>
<i class="conversion">lone Q or DQ</i> <i class="view">free</i></p>
<p>Each box is one kernel. Click a finding to see its boxes, and again for the next.</p>
{findings}</aside>
{"".join(panes)}
<script>{_resource("_picture.js")}</script></body></html>
"""
