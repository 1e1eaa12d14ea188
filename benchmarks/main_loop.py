"""Prints the SASS main loop of the layer 28x28, 128 to 128 channels, 3x3, beside CUTLASS's.

Needs `./dev build` and no GPU. These are counts of instructions, not times.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test" / "Harness"))
from kernel_cases import CASES, benchmark_layer
from kernel_runs import BIN
from kernel_sass import ARCHITECTURES, assemble, find_convolution, print_ptx


def compare(arch: str, folder: Path) -> None:
    batches = [1, 8, 32, 256]
    sources = {
        f"batch {batch}": print_ptx(benchmark_layer(batch), arch, folder) for batch in batches
    }
    sources["CUTLASS 128x128x64"] = (BIN.parent / "test/ptxsim/CutlassConv.sm_80.ptx").read_text()
    print(f"{arch:20}{'kernel':20}registers  IMMA  LDSM  LDGSTS  all others  others per IMMA")
    for title, ptx in sources.items():
        kernel = find_convolution(ptx, arch, folder)
        loop = kernel.loop
        print(
            f"{title:20}{kernel.name:20}{kernel.registers:9}{loop['IMMA']:6}{loop['LDSM']:6}"
            f"{loop['LDGSTS']:8}{loop.total() - loop['IMMA']:12}{kernel.others_per_imma:17.2f}"
        )


def count_spills(folder: Path) -> int:
    kernels = []
    for (build, options), arch in itertools.product(CASES.values(), ARCHITECTURES):
        kernels += assemble(print_ptx(build(), arch, folder, *options), arch, folder).values()
    spilled = [kernel.name for kernel in kernels if kernel.local_bytes]
    print(f"{len(spilled)} of {len(kernels)} kernels use local memory", *spilled)
    return len(spilled)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument(
        "--spills", action="store_true", help="assemble every tested kernel for sm_80 to sm_90"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.arch, Path(folder))
        return 1 if arguments.spills and count_spills(Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())
