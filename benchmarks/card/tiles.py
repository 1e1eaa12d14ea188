"""The time of every tile on every product of a network, which the cost model is fitted to."""

import json
from pathlib import Path

from kernel_runs import BIN, call, find_ptxas
from qfuse import _core

from .networks import Network


def write_survey(network: Network, tile: str) -> Path:
    """An engine that launches one product for each problem that `tile` fits."""
    engine = network.folder / f"{tile.replace('/', '_')}.qfx"
    options = "--survey", "--float16", f"--arch={network.arch}", f"--tile={tile}", *find_ptxas()
    call(BIN / "qfuse-translate", "--export-engine", *options, network.lowered, "-o", engine)
    return engine


def time_survey(network: Network, engine: Path) -> dict[str, float]:
    """Microseconds by problem."""
    session = _core.Session(engine, "gpu")
    engine.unlink()
    launches = json.loads(session.run([("", network.make_input())], True)[1])["kernels"]
    return dict(zip((each["label"] for each in launches), session.time_launches(), strict=True))
