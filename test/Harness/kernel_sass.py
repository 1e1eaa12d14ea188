"""What ptxas makes of PTX: registers, spills and the instructions of the main loop."""

import collections
import importlib.metadata
import re
from dataclasses import dataclass

from kernel_runs import BIN, call

ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]


@dataclass
class Kernel:
    name: str
    registers: int
    local_bytes: int
    # How often each opcode occurs in the loop that holds the tensor-core instructions.
    loop: collections.Counter
    # The opcodes after the last of those.
    epilogue: list

    @property
    def others_per_imma(self):
        return self.loop.total() / self.loop["IMMA"] - 1


def find_ptxas():
    """The one that the build found."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    return re.search(r"^QFUSE_PTXAS:\w+=(.*)", cache, re.MULTILINE)[1]


def find_main_loop(sass):
    """The opcodes from a label to a branch back to it, where that holds the most IMMA."""
    opcodes, labels, loops = [], {}, [collections.Counter()]
    for line in sass.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?(\w+)", line):
            opcodes.append(instruction[1])
            target = re.search(r"BRA.*`\((.*)\)", line)
            if target and target[1] in labels:
                loops.append(collections.Counter(opcodes[labels[target[1]] :]))
    if not any(loop["IMMA"] for loop in loops) and "IMMA" in opcodes and opcodes.count("BAR") > 3:
        # A short sum is unrolled whole. Its steady state lasts for as long as steps start
        # copies; the steps after that would flatter the count.
        last_copy = len(opcodes) - opcodes[::-1].index("LDGSTS")
        barriers = [i for i in range(last_copy) if opcodes[i] == "BAR"]
        return collections.Counter(opcodes[barriers[1] : opcodes.index("BAR", last_copy)])
    return max(loops, key=lambda loop: loop["IMMA"])


def find_epilogue(sass):
    after = sass.rpartition("IMMA")[2].rpartition("EXIT")[0]
    return re.findall(r"(?m)^\s+/\*\w+\*/\s+(?:@\S+ )?(\w+)", after)


def assemble(ptx, arch, folder, disassemble=False):
    """The kernels of one or several PTX modules, by name."""
    first, *others = re.split(r"(?m)^\.version .*\n\.target .*\n\.address_size .*\n", ptx)[1:]
    header = ptx[: ptx.index(first)]
    source, cubin = folder / "kernels.ptx", folder / "kernels.cubin"
    body, shared = "".join([first, *others]), r"(?m)^\.extern \.shared .*\n"
    source.write_text("".join([header, *re.findall(shared, body)[:1], re.sub(shared, "", body)]))
    log = call(find_ptxas(), "--verbose", f"--gpu-name={arch}", source, "-o", cubin)

    sections = collections.defaultdict(str)
    if disassemble:
        wheel = importlib.metadata.distribution("nvidia-cuda-nvdisasm")
        sass = call(wheel.locate_file("nvidia/cu13/bin/nvdisasm"), "--print-code", cubin)
        parts = re.split(r"(?m)^\.text\.(\w+):", sass)
        sections.update(zip(parts[1::2], parts[2::2], strict=True))
    pattern = r"(?s)entry function '(\w+)'.*?(\d+) bytes stack frame.*?Used (\d+) registers"
    return {
        name: Kernel(
            name,
            int(registers),
            int(stack),
            find_main_loop(sections[name]),
            find_epilogue(sections[name]),
        )
        for name, stack, registers in re.findall(pattern, log)
    }


def print_ptx(model, arch, folder, *options):
    (folder / "model.mlir").write_text(model.text())
    translate = BIN / "qfuse-translate"
    return call(translate, "--export-ptx", f"--arch={arch}", *options, folder / "model.mlir")


def find_convolution(ptx, arch, folder):
    """The one kernel that uses tensor cores."""
    [kernel] = (k for k in assemble(ptx, arch, folder, True).values() if k.loop["IMMA"])
    return kernel
