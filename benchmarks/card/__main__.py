"""Checks and times qfuse on a GPU. It makes its own weights and inputs, and downloads nothing.

Stages:
  checks     the kernel tests and each kernel of the networks, against the reference
  sanitizer  the kernel tests under compute-sanitizer's four tools
  times      each network, as one CUDA graph
  peers      the same networks in PyTorch, and their layers in cuDNN and cuBLASLt
  constants  the card's launch times, bandwidths and tensor rate
  tiles      every tile on every product of the networks

Results go to OUT/results.json as they come. The exit status is 1 if anything failed.
"""

import argparse
import fnmatch
import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from kernel_cases import CASES, HALO_TILES, TILES
from kernel_runs import call

from . import cases, tiles
from .context import hold_context
from .networks import Network, write_network
from .peers import Peers

STAGES = "checks", "sanitizer", "times", "peers", "constants", "tiles"
NETWORKS = "resnet18", "resnet50", "mobilenet_v2", "yolov8n", "vit"
Jobs = dict[str, Future[Any]]


class Run:
    """Compiles and checks on all cores, and then times with the card to itself."""

    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.options, self.root, self.began = options, root, time.monotonic()
        self.pool = ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn"))
        self.results: dict[str, dict[str, Any]] = {}
        self.networks = [
            Network(root, name, batch, options.arch)
            for name in options.networks
            for batch in options.batches
        ]
        self.cases = {
            f"{name}, {arch}": (name, arch, root / arch / name)
            for arch in dict.fromkeys([options.arch, *options.older])
            for name in fnmatch.filter(CASES, options.cases)
        }

    def wants(self, *stages: str) -> bool:
        return not set(stages).isdisjoint(self.options.stages)

    def record(self, section: str, works: Iterable[tuple[str, Callable[[], Any]]]) -> None:
        for name, work in works:
            try:
                result = work()
            except Exception as error:
                result = "".join(traceback.format_exception_only(error))[-4000:]
                self.results.setdefault("failures", {})[f"{section}: {name}"] = result
                print(f"FAILED {section}: {name}\n{result[-600:]}")
            else:
                self.results.setdefault(section, {})[name] = "ok" if result is None else result
        (self.options.out / "results.json").write_text(json.dumps(self.results))
        done = len(self.results.get(section, ()))
        print(f"{time.monotonic() - self.began:4.0f} s  {section}: {done} done", flush=True)

    def collect(self, section: str, jobs: Jobs) -> None:
        if jobs:
            self.record(section, ((name, job.result) for name, job in jobs.items()))

    def build_and_check(self) -> None:
        submit, options = self.pool.submit, self.options
        exports = {name: submit(write_network, name, self.root) for name in options.networks}
        written = {
            key: submit(cases.write_case, *case)
            for key, case in self.cases.items()
            if self.wants("checks", "sanitizer")
        }
        self.collect("networks exported", exports)
        engines = {
            str(n): submit(n.compile) for n in self.networks if self.wants("checks", "times")
        }
        traced = [n for n in self.networks if n.batch == 1 and self.wants("checks")]
        lowered = {
            str(n): submit(n.lower) for n in self.networks if n in traced or self.wants("tiles")
        }
        self.collect("cases compiled", written)
        own = [folder for _, arch, folder in self.cases.values() if arch == options.arch]
        sanitized = {
            f"{tool}, part {part + 1}": submit(cases.sanitize, tool, own[part::3])
            for tool in cases.SANITIZERS
            for part in range(3)
            if self.wants("sanitizer")
        }
        self.collect("networks lowered", lowered)
        self.collect("networks compiled", engines)
        if self.wants("checks"):
            device, runs = options.device, 1 if options.device == "sim" else 10
            kernels = {str(n): submit(n.check_kernels, device) for n in traced}
            order = {str(n): submit(n.check_order, device, runs) for n in self.networks}
            checked = {k: submit(cases.check_case, c[2], device) for k, c in self.cases.items()}
            self.collect("cases checked", checked)
            self.collect("kernels of networks checked", kernels)
            self.collect("order of launches checked", order)
        self.collect("sanitized", sanitized)

    def sweep_tiles(self) -> None:
        jobs = {
            (network, tile): self.pool.submit(tiles.write_survey, network, tile)
            for tile in self.options.tiles
            for network in self.networks
        }

        def measure(network: Network, tile: str) -> Callable[[], dict[str, float]]:
            return lambda: tiles.time_survey(network, jobs[network, tile].result())

        for tile in self.options.tiles:
            self.record("tiles", ((f"{n}, {tile}", measure(n, tile)) for n in self.networks))

    def measure_constants(self) -> dict[str, str]:
        source, program = Path(__file__).with_name("Constants.cu"), self.root / "constants"
        call("nvcc", "-O3", f"-arch={self.options.arch}", source, "-o", program)
        return dict(line.split("\t") for line in call(program).splitlines())

    def go(self) -> None:
        peers = [Peers(n.name, n.batch) for n in self.networks if self.wants("peers")]
        self.build_and_check()
        for peer in peers:
            peer.wait()
        if self.wants("times", "tiles"):
            hold_context()
        if self.wants("times"):
            self.record("times", ((str(network), network.time) for network in self.networks))
        if peers:
            self.record("peers", zip(map(str, self.networks), (p.time for p in peers), strict=True))
        if self.wants("constants"):
            self.record("constants", [("card", self.measure_constants)])
        if self.wants("tiles"):
            self.sweep_tiles()

    def print_summary(self) -> None:
        for name, own in self.results.get("times", {}).items():
            peers = self.results.get("peers", {}).get(name, "")
            print(
                f"{name}: {own['microseconds']:.1f} us in {len(own['launches'])} launches {peers}"
            )
        for name, value in self.results.get("constants", {}).get("card", {}).items():
            print(f"{name}: {value}")
        print(f"{len(self.results.get('failures', ()))} failures")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument("--arch", required=True, help="the card's, such as sm_90")
    parser.add_argument("--older", nargs="*", default=[], help="more architectures to check")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES[:-1])
    parser.add_argument("--networks", nargs="*", default=NETWORKS, help="of make_models.py")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--cases", default="*", help="a pattern for the kernel tests")
    parser.add_argument("--tiles", nargs="+", default=TILES + HALO_TILES)
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu", help="for the checks")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        run = Run(options, Path(root))
        with run.pool:
            run.go()
    run.print_summary()
    return int("failures" in run.results)


if __name__ == "__main__":
    sys.exit(main())
