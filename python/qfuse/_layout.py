"""Where the boxes and edges of a picture go. Graphviz sees only numbers and sizes.

Its time grows steeply with the number of boxes that edges pass. So a large graph is laid out in
parts, one below the other, and edges between parts are not routed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

Point = tuple[float, float]

POINTS_PER_INCH = 72
MAX_PART_BOXES, MAX_PART_PASSES = 400, 1500
MAX_ROUTED_INPUTS = 6
"""A box with more inputs, such as the concat of a dense block, gets only its nearest edge."""
PART_GAP = 30


@dataclass
class Layout:
    width: float = 0
    height: float = 0
    centres: list[Point] = field(default_factory=list)
    splines: dict[tuple[int, int], list[Point]] = field(default_factory=dict)


def _cut(inputs: Sequence[Sequence[int]]) -> Iterator[dict[int, list[int]]]:
    """The parts, each with its boxes and the inputs of those that are routed."""
    part: dict[int, list[int]] = {}
    ranks: dict[int, int] = {}
    passes = 0
    for box, sources in enumerate(inputs):
        if len(part) >= MAX_PART_BOXES or passes > MAX_PART_PASSES:
            yield part
            part, passes = {}, 0
        routed = sources if len(sources) <= MAX_ROUTED_INPUTS else [max(sources)]
        own = [source for source in routed if source in part]
        ranks[box] = 1 + max((ranks[source] for source in own), default=0)
        passes += sum(ranks[box] - ranks[source] - 1 for source in own)
        part[box] = own
    yield part


def _add_part(
    layout: Layout, part: dict[int, list[int]], widths: Sequence[float], height: float
) -> None:
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, nodesep=0.2, ranksep=0.22, nslimit=4)
    graph.node_attr.update(shape="box", fixedsize=True, label="", height=height / POINTS_PER_INCH)
    graph.edge_attr.update(arrowhead="none")
    for box, sources in part.items():
        graph.add_node(box, width=widths[box] / POINTS_PER_INCH)
        graph.add_edges_from((source, box) for source in sources)
    graph.layout("dot")
    _, _, right, top = map(float, graph.graph_attr["bb"].split(","))
    layout.width = max(layout.width, right)
    layout.height += top + PART_GAP * bool(layout.centres)

    def point(text: str) -> Point:
        x, y = map(float, text.split(","))
        return x, layout.height - y

    for box, sources in part.items():
        layout.centres.append(point(graph.get_node(box).attr["pos"]))
        for source in sources:
            spline = graph.get_edge(source, box).attr["pos"].split()
            layout.splines[source, box] = list(map(point, spline))


def lay_out(widths: Sequence[float], height: float, inputs: Sequence[Sequence[int]]) -> Layout:
    """Each box comes after its `inputs`."""
    layout = Layout()
    for part in _cut(inputs):
        _add_part(layout, part, widths, height)
    return layout
