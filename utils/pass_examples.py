"""Write docs/pass-examples.md from the lit tests in test/docs/passes."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "test/docs/passes"
PAGE = ROOT / "docs/pass-examples.md"

INTRODUCTION = """\
<!-- Written by utils/pass_examples.py. Edit the tests in test/docs/passes instead. -->
# Each pass, before and after

Each example is a test in [`test/docs/passes`](../test/docs/passes), which checks that the pass
turns the first listing into the second. The second listing leaves out the
[ledger](glossary.md#the-ledger), and keeps readable names for values and types. Where it has `...`,
it is an excerpt of a long result.

The reference pages for [passes](passes.md) and [conversions](conversions.md) give each pass's
options and limits.
"""

# A pass that is not named here goes last.
SECTIONS = {
    "Whole pipelines": "qfuse-optimize qfuse-optimize-linalg",
    "Into the dialect": "convert-linalg-to-qfuse convert-tosa-to-qfuse convert-quant-to-qfuse",
    "The passes of `--qfuse-optimize`, in order": """
        qfuse-raise-idioms qfuse-quantize-recurrent qfuse-apply-recipe qfuse-quantize-weights
        qfuse-quantize-float8 qfuse-quantize-tables qfuse-convert-formats
        qfuse-convert-grids qfuse-drop-pairs
        qfuse-fold-batch-norm qfuse-place-qdq qfuse-unify-concat-scales qfuse-propagate-qdq
        qfuse-legalize qfuse-use-float16 qfuse-fuse-supergroups""",
    "Out of the dialect": """
        qfuse-dissolve-supergroups convert-qfuse-to-quant convert-qfuse-to-kernels
        convert-qfuse-to-linalg convert-qfuse-to-gpu""",
    "On kernels": """
        qkernel-fold-constants qkernel-fold-slices qkernel-hoist-maps qkernel-merge-maps
        qkernel-nest-concats qkernel-split-volumes""",
    "Scheduling for a GPU, in order": """
        qkernel-fuse-blocks qkernel-assign-layouts qkernel-assign-buffers qkernel-choose-tiles
        qkernel-pack-weights qkernel-form-launches""",
}


def describe(test: Path) -> str:
    header, *rest = re.split(r"^//--- (\S+)\n", test.read_text(), flags=re.MULTILINE)
    parts = {name: text.strip("\n") for name, text in zip(rest[::2], rest[1::2], strict=True)}
    caption = re.findall(r"^// (?![A-Z]+:)(.*)", header, re.MULTILINE)
    flags = re.findall(r"%before \| qfuse-opt (.*?) \|", header)[0].replace("%t/", "")
    return "\n\n".join(
        [
            f"### {test.stem}",
            "\n".join(caption),
            f"```mlir\n{parts['types.mlir']}\n\n{parts['before.mlir']}\n```",
            f"After `qfuse-opt {flags}`:",
            f"```mlir\n{parts.get('after.mlir') or parts['excerpt.txt']}\n```\n",
        ]
    )


def render() -> str:
    tests = {test.stem: test for test in sorted(TESTS.glob("*.mlir"))}
    pieces = [INTRODUCTION]
    for heading, names in SECTIONS.items():
        pieces.append(f"## {heading}\n")
        pieces.extend(describe(tests.pop(name)) for name in names.split())
    pieces.extend(map(describe, tests.values()))
    return "\n".join(pieces)


if __name__ == "__main__":
    PAGE.write_text(render())
