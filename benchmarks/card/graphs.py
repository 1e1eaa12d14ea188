"""Timing PyTorch's work as engines are timed: replays of a CUDA graph, with events between."""

import itertools
import statistics
from collections.abc import Callable

import torch


def capture(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph


def time_graph(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    """The median microseconds of a replay."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for _ in range(replays // 10 + 1):
        graph.replay()
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events))
