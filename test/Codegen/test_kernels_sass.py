"""What NVIDIA's assembler makes of the kernels."""

import itertools

import pytest

import kernel_runs
import kernel_sass
from kernel_cases import CASES, benchmark_layer
from kernel_layers import SIGNED, packed, signed_conv
from kernel_model import Model, window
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


def find_epilogue(activate, folder):
    """Of a layer in which each lane has 128 outputs."""
    m = Model(0)
    x = packed(m, m.input((1, 128, 32, 32), SIGNED))

    def build():
        return m.quantize(activate(m, signed_conv(m, x, 128, window((1, 1)))), SIGNED)

    m.output(packed(m, m.group(build)))
    ptx = kernel_sass.print_ptx(m, "sm_80", folder, "--tile=128x128x64")
    kernels = kernel_sass.assemble(ptx, "sm_80", folder, True).values()
    return next(kernel.epilogue for kernel in kernels if kernel.name.startswith("conv_128x128"))


def test_gelu_takes_at_most_20_instructions_an_output(tmp_path):
    epilogue = find_epilogue(lambda m, y: m.approximate("gelu", y), tmp_path)
    assert 9 * 128 < len(epilogue) <= 20 * 128


def test_relu_after_small_sums_takes_no_slow_conversion(tmp_path):
    epilogue = find_epilogue(lambda m, y: m.clamp(y, 0), tmp_path)
    assert "FFMA" in epilogue
    assert not {"I2F", "F2I"} & set(epilogue)


def test_ptxas_adds_cubins(tmp_path):
    kernel_runs.write(benchmark_layer(1), tmp_path, f"--ptxas={kernel_sass.find_ptxas()}")
    engine = (tmp_path / "model.qfx").read_bytes()
    assert engine.count(b"\x7fELF") == engine.count(b".visible .entry") > 0
