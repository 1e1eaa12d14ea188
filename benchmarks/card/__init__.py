"""Checks and times qfuse on a GPU. `python -m benchmarks.card --help` says how."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / folder) for folder in ("benchmarks", "examples", "test/Harness")]
