"""The time of every tile on every product of a network, which the cost model is fitted to."""

import re
from pathlib import Path

from kernel_runs import BIN, call, find_ptxas
from qfuse import _core

from .networks import Network

Launch = tuple[str, str] | None
"""The problem and the tile of a launch, if it is a product."""


def get_engine(network: Network, tile: str) -> Path:
    return network.folder / f"{tile.replace('/', '_')}.qfx"


def write_engine(network: Network, tile: str) -> list[Launch]:
    """Compiles the network with `tile` wherever it fits, unless it fits nowhere."""
    options = f"arch={network.arch} tile={tile} pack=false float16=true"
    text = call(
        BIN / "qfuse-opt",
        network.lowered,
        f"--convert-qfuse-to-gpu={options}",
        "--mlir-elide-elementsattrs-if-larger=8",
    )
    launches = [
        found and (found[1], found[2])
        for line in re.findall(r"gpu\.launch_func.*", text)
        for found in [re.search(r'problem = "(.*?)".*tile = "(.*?)"', line)]
    ]
    launches = [launch if launch and launch[1] == tile else None for launch in launches]
    if any(launches):
        flags = [f"--{option}" for option in options.split()] + find_ptxas()
        engine = get_engine(network, tile)
        call(BIN / "qfuse-translate", "--export-engine", *flags, network.lowered, "-o", engine)
    return launches


def time_engine(network: Network, tile: str, launches: list[Launch]) -> dict[str, float]:
    """Microseconds by problem."""
    if not any(launches):
        return {}
    times = _core.Session(get_engine(network, tile), "gpu").time_launches()
    get_engine(network, tile).unlink()
    return {launch[0]: time for launch, time in zip(launches, times, strict=True) if launch}
