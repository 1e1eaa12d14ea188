"""What NVIDIA's assembler makes of the kernels."""

import itertools

import pytest

import kernel_runs
import kernel_sass
from kernel_cases import CASES, benchmark_layer
from kernel_sass import ARCHITECTURES


def assemble(name, arch, folder):
    build, options = CASES[name]
    return kernel_sass.assemble(
        kernel_sass.print_ptx(build(), arch, folder, *options), arch, folder
    )


# Here each family's first model meets one architecture. `benchmarks/main_loop.py --spills` tries
# all models on all of them.
FIRST_MODELS = [name for name in CASES if not name.endswith(("-1", "-2"))]


@pytest.mark.parametrize(("name", "arch"), list(zip(FIRST_MODELS, itertools.cycle(ARCHITECTURES))))
def test_no_spills(name, arch, tmp_path):
    kernels = assemble(name, arch, tmp_path)
    assert kernels
    assert [kernel.name for kernel in kernels.values() if kernel.local_bytes] == []


@pytest.mark.parametrize("arch", ["sm_87", "sm_100", "sm_120"])
def test_other_architectures_assemble(arch, tmp_path):
    assert assemble("matrix_products-0", arch, tmp_path)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_main_loop_is_lean_at_batch_8(arch, tmp_path):
    # On other cards a smaller tile may fill the last wave better.
    options = [] if arch == "sm_80" else ["--tile=64x128x64"]
    ptx = kernel_sass.print_ptx(benchmark_layer(8), arch, tmp_path, *options)
    kernel = kernel_sass.find_convolution(ptx, arch, tmp_path)
    assert kernel.local_bytes == 0
    assert kernel.others_per_imma <= 1.3


def test_ptxas_adds_cubins(tmp_path):
    kernel_runs.write(benchmark_layer(1), tmp_path, f"--ptxas={kernel_sass.find_ptxas()}")
    engine = (tmp_path / "model.qfx").read_bytes()
    assert engine.count(b"\x7fELF") == engine.count(b".visible .entry") > 0
