"""The launches that one build of the compiler makes of a model, with the counts of each kernel."""

import importlib.metadata
import math
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import sass

ARCH = "sm_80"
ELIDE = "--mlir-elide-elementsattrs-if-larger=16", "--mlir-elide-resource-strings-if-larger=16"


def call(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(result.stderr)
    return result.stdout + result.stderr


@dataclass
class Kernel:
    """One kernel with its blocks. Several may share a launch."""

    name: str
    blocks: int
    warps: int
    shared_bytes: int
    # The bytes of its operands.
    weights: int
    data: int
    nodes: set[str]
    family: str
    problem: str = ""
    tile: str = ""
    registers: int = 0
    phases: list[Counter[str]] = field(default_factory=list)


def read_launches(ir: str) -> Iterator[Kernel]:
    constants = set(re.findall(r"(%\w+) = memref.get_global", ir))
    for line in re.findall(r"gpu.launch_func.*", ir):

        def find(pattern: str, line: str = line) -> str:
            return str(next(iter(re.findall(pattern, line)), "0"))

        buffers = set(re.findall(r"(%\w+) : memref<(\d+)xi8>", line))
        yield Kernel(
            name=find(r"::@(\w+)"),
            blocks=int(find(r"blocks in \(%c(\d+)")),
            warps=int(find(r"threads in \(%c(\d+)")) // 32,
            shared_bytes=int(find(r"dynamic_shared_memory_size %c(\d+)")),
            weights=sum(int(size) for buffer, size in buffers if buffer in constants),
            data=sum(int(size) for buffer, size in buffers if buffer not in constants),
            nodes=set(re.findall(r'":(\d+):\d+', line)),
            **dict(re.findall(r'qkernel.(family|problem|tile) = "(.*?)"', line)),
        )


def find_trips(kernel: str) -> list[int]:
    """The counts of a kernel's loops, in the order of their ends."""
    open_loops: list[tuple[str, int]] = []
    trips = []
    for line in kernel.splitlines():
        if loop := re.match(r"(\s*).*scf.for \S+ = %c0_i32\w* to %c(\d+)_i32", line):
            open_loops.append((loop[1] + "}", int(loop[2])))
        elif open_loops and line.startswith(open_loops[-1][0]):
            trips.append(open_loops.pop()[1])
    return [count for count in trips if count > 1]


def drop_zero_fill(kernel: Kernel) -> None:
    """Copies past the last row or the depth move nothing. Those of padding still count."""
    problem = re.match(
        r"(?:weights|views|patch)\d+-\d+x(\d+)x\d+-(\d+)x(\d+)x(\d+)", kernel.problem
    )
    if not problem:
        return
    all_rows, *depth = map(int, problem.groups())
    rows, columns = map(int, kernel.tile.split("x")[:2])
    splits = int(kernel.tile.partition("/")[2] or 1)
    real = (all_rows / math.ceil(all_rows / rows) + columns) * math.prod(depth) / splits
    loop = kernel.phases[1]
    loop["copied"] = min(loop["copied"], round((real + 8 * columns) / kernel.warps))


def assemble(ptx: str, folder: Path) -> dict[str, tuple[str, int, int]]:
    """The SASS, registers and static shared memory of each kernel."""
    shared = r"(?m)^\.(?:version|target|address_size|extern \.shared) .*\n"
    source, cubin = folder / "kernels.ptx", folder / "kernels.cubin"
    source.write_text("".join(dict.fromkeys(re.findall(shared, ptx))) + re.sub(shared, "", ptx))
    log = call("ptxas", "--verbose", f"--gpu-name={ARCH}", source, "-o", cubin)
    wheel = importlib.metadata.distribution("nvidia-cuda-nvdisasm")
    text = call(str(wheel.locate_file("nvidia/cu13/bin/nvdisasm")), "-c", "-hex", cubin)
    parts = re.split(r"(?m)^\.text\.(\w+):", text)
    code = dict(zip(parts[1::2], parts[2::2], strict=True))
    pattern = r"(?s)entry function '(\w+)'.*?Used (\d+) registers(?:[^\n]*?(\d+) bytes smem)?"
    return {
        name: (code[name], int(registers), int(static or 0))
        for name, registers, static in re.findall(pattern, log)
    }


def describe(tools: Path, model: Path, float16: bool) -> list[list[Kernel]]:
    """`model` is optimized IR. Each kernel is counted on its own, and then put in its launch."""
    apart, together = (
        call(
            tools / "qfuse-opt",
            model,
            f"--convert-qfuse-to-gpu=arch={ARCH} pack={pack} float16={float16}".lower(),
            *["--mlir-print-debuginfo", "--mlir-print-local-scope", *ELIDE],
        )
        for pack in (False, True)
    )
    options = f"--arch={ARCH}", "--pack=false", *["--float16"] * float16
    code = assemble(call(tools / "qfuse-translate", "--export-ptx", *options, model), model.parent)
    trips = {text.split()[0]: find_trips(text) for text in apart.split("gpu.module @")[1:]}
    waiting = list(read_launches(apart))
    for kernel in waiting:
        text, kernel.registers, static = code[kernel.name]
        kernel.shared_bytes += static
        kernel.phases = sass.count_phases(sass.read(text, trips[kernel.name]))
        drop_zero_fill(kernel)

    launches = []
    for whole in read_launches(together):
        parts: list[Kernel] = []
        for kernel in waiting:
            fits = sum(part.blocks for part in parts) + kernel.blocks <= whole.blocks
            if fits and kernel.nodes <= whole.nodes and kernel.family in whole.family.split("+"):
                parts.append(kernel)
        waiting = [kernel for kernel in waiting if not any(kernel is part for part in parts)]
        launches.append(parts)
    assert all(launches) and not waiting, "each kernel is in one launch"
    return launches
