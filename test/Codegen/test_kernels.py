"""Every kernel family on the simulator, against the documented arithmetic and ONNX Runtime."""

import functools

import numpy as np
import pytest

import kernel_runs
from kernel_cases import CASES, HALO_TILES, TILES


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    @functools.cache
    def run(name, arch):
        build, options = CASES[name]
        folder = tmp_path_factory.mktemp("case")
        kernel_runs.write(build(), folder, f"--arch={arch}", *options)
        return folder, kernel_runs.profile(folder, "sim")

    return run


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", CASES)
def test_equals_reference(simulate, name, arch):
    folder, launches = simulate(name, arch)
    kernel_runs.check(folder)
    assert [launch["name"] for launch in launches if launch["bank_conflicts"]] == []


@pytest.mark.parametrize("tile", TILES + HALO_TILES)
def test_tile_is_exercised(simulate, tile):
    _, launches = simulate(f"{'halos' if tile in HALO_TILES else 'convolutions'}-{tile}", "sm_90")
    names = [launch["name"].rpartition("_")[0] for launch in launches if launch["mma"]]
    assert "conv_" + tile.replace("/", "_") in names


def test_only_halves_use_tensor_cores(simulate):
    for name, wanted in ("float_layers-0", False), ("half_layers-128x64x64", True):
        layers = [
            k for k in simulate(name, "sm_90")[1] if "conv" in k["name"] or "matmul" in k["name"]
        ]
        assert {launch["mma"] > 0 for launch in layers} == {wanted}


@pytest.mark.parametrize("name", CASES)
def test_reference_is_within_a_step_of_onnx_runtime(name):
    for result in CASES[name][0]().results:
        kernel_runs.assert_close(result.value, result.peer, result.name)


def test_lone_quantize_has_the_bits_of_onnx_runtime():
    for result in CASES["lone_quantize-0"][0]().results:
        np.testing.assert_array_equal(result.value, result.peer)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    ("name", "layers"), [("inverted_residuals", 5), ("prologues", 5), ("bottlenecks", 3)]
)
def test_a_fused_block_is_one_launch(simulate, name, layers, arch):
    names = [launch["name"] for launch in simulate(f"{name}-32x64x64", arch)[1]]
    assert sum(name.startswith("conv") for name in names) == layers
    assert not any(name.startswith("norm") for name in names)


@pytest.mark.parametrize(
    ("tile", "arch"), [("64x64x64s", "sm_75"), ("128x128x128s", "sm_90"), ("64x256x64w8s", "sm_90")]
)
def test_a_block_sweeps_over_its_columns(simulate, tile, arch):
    assert any(tile in launch["name"] for launch in simulate(f"bottlenecks-{tile}", arch)[1])


def test_a_stem_takes_the_maxima_of_its_sums(simulate):
    launches = simulate("pooled_stems-0", "sm_90")[1]
    assert not any(launch["name"].startswith("conv_128x") for launch in launches)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_a_global_pool_takes_no_launch(simulate, arch):
    assert not any("avg_pool" in launch["name"] for launch in simulate("global_pools-0", arch)[1])
