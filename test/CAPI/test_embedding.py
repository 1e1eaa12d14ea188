"""The examples, built against an installed package that has been moved."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import demo
import qfuse
from kernel_runs import BIN, call
from qat_network import export
from quantize_harness import normal, save

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    call("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build(example, prefix, folder, *targets):
    source = ROOT / "examples" / example
    call("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    return call("ninja", "-C", folder, *targets)


def test_the_package_names_no_folder_of_the_build(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert not [file for file in files if str(ROOT) in file.read_text()]


def test_the_out_of_tree_compiler_passes_its_suite(prefix, tmp_path):
    assert "Passed: 4" in build("compiler", prefix, tmp_path, "check-toy")


def test_the_c_program_lists_edits_and_runs_an_engine(prefix, tmp_path):
    build("c", prefix, tmp_path)
    model = save(export(demo.define, normal(2, 3, 1, 3, 16, 16))[1], tmp_path)
    source, engine = tmp_path / "m.mlir", tmp_path / "m.qfx"
    call(prefix / "bin/qfuse-translate", "--import-onnx", model, "-o", source)
    report = qfuse.compile(model, engine)
    (wanted,) = qfuse.run(engine, np.ones((1, 3, 16, 16), np.float32)).outputs.values()

    command = [tmp_path / "from-c", source, engine, prefix / "lib/libptxsim.so"]
    lines = call(*command).splitlines()
    assert report.edits
    assert {f"{edit.kind} {edit.id}" for edit in report.edits} <= set(lines)
    np.testing.assert_array_equal(np.float32([x[1:] for x in lines if x[0] == "="]), wanted.ravel())

    engine.write_bytes(engine.read_bytes()[:-9])
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert str(engine) in result.stderr


def test_as_a_subdirectory_it_needs_mlir_alone(tmp_path):
    (tmp_path / "main.cpp").write_text('#include "qfuse/InitAll.h"\nint main() {}\n')
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(host C CXX)
        add_subdirectory("{ROOT}" qfuse EXCLUDE_FROM_ALL)
        add_executable(host main.cpp)
        target_link_libraries(host QFuse)""")
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Protobuf", "Python", "GTest")]
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *absent)
    call("ninja", "-C", tmp_path / "build", "CMakeFiles/host.dir/main.cpp.o")
    link = call("ninja", "-C", tmp_path / "build", "-t", "commands", "host").splitlines()[-1]
    assert "libQFuseTransforms.a" in link
    assert "TargetONNX" not in link
    assert "protobuf" not in link
