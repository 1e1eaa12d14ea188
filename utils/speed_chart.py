"""Draws the times in the first table of docs/measurements.md as docs/speed.svg."""

import html
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEFT, UNIT, ROW = 190, 360, 20
"""In pixels: where bars start, the length of one that takes float's time, and their pitch."""


def read_times() -> list[tuple[float, str]]:
    """The last and the first cell of each row, fastest first."""
    table = re.findall(r"(?:^\|.*\n)+", (DOCS / "measurements.md").read_text(), re.MULTILINE)[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    return sorted((float(row[-1]), row[0].strip()) for row in rows)


def render() -> str:
    times = read_times()
    width, height = LEFT + UNIT * max(times[-1][0], 1) + 50, ROW * (len(times) + 2)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT + UNIT}" y="14" text-anchor="middle">the float model\'s time</text>',
        f'<path d="M{LEFT + UNIT} {ROW}V{height}" stroke="#bbb"/>',
    ]
    for row, (time, name) in enumerate(times, 2):
        y, end, colour = row * ROW, LEFT + UNIT * time, "#3b76af" if time < 1 else "#c9622f"
        lines += [
            f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{html.escape(name)}</text>',
            f'<path d="M{LEFT} {y}H{end:.0f}" stroke="{colour}" stroke-width="14"/>',
            f'<text x="{end + 5:.0f}" y="{y + 4}">{time:.2f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(render())
