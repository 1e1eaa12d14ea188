"""The command that is meant for a GPU, on the simulator."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_checks_run_on_the_simulator(tmp_path):
    options = (
        "--arch=sm_90 --older=sm_75 --device=sim --stages=checks --batches=1 --cases=gathers-*"
    )
    subprocess.run(
        [sys.executable, "-m", "benchmarks.card", tmp_path, *options.split(), "--networks=unet"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["cases checked"].values()) == ["ok"] * 4
    assert results["kernels of networks checked"] == {"unet, batch 1": "ok"}
    assert results["order of launches checked"] == {"unet, batch 1": "ok"}
