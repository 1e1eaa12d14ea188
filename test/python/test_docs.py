"""Runs the manual's commands, on a small network under the names that it uses."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import demo
from kernel_runs import BIN
from llvm_tools import LLVM
from optimize_harness import ENVIRONMENT
from qat_network import export
from quantize_harness import normal

ROOT = Path(__file__).parents[2]
COMMAND = re.compile(
    r"^(?:\$ )?((?:qfuse(?:-opt|-translate)?|mlir-opt) (?:.*\\\n)*.*)", re.MULTILINE
)


def find_commands(page):
    blocks = re.findall(
        r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    return COMMAND.findall("".join(blocks))


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if find_commands(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_succeed(page, tmp_path):
    samples = normal(2, 4, 1, 3, 16, 16)
    plain, trained = export(demo.define, samples)
    for name, model in {"float": plain, "qat": trained, "model": trained}.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    np.save(tmp_path / "x.npy", samples[0])
    np.save(tmp_path / "samples.npy", samples)
    for name, sample in zip(["images", "part1", "part2"], samples, strict=False):
        (tmp_path / name).mkdir()
        pixels = np.clip(sample[0].transpose(1, 2, 0) * 60 + 128, 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / name / "0.png")
    (tmp_path / "build").symlink_to(BIN.parent)

    script = [f'qfuse() {{ "{sys.executable}" -m qfuse "$@"; }}', *find_commands(page)]
    result = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", "\n".join(script)],
        cwd=tmp_path,
        env=ENVIRONMENT | {"PATH": os.pathsep.join([str(BIN), str(LLVM), os.environ["PATH"]])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
