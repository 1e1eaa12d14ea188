"""Runs the manual's commands and checks its IR, output and links. CONTRIBUTING.md has the rules."""

import json
import os
import re
import runpy
import subprocess
import sys
import textwrap
from dataclasses import dataclass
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
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = ROOT / "docs/pass-examples.md"
BLOCK = re.compile(
    r"(?:^ *<!-- (?P<check>[a-z ]+): (?P<subject>[^\n]*) -->\n)?"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
)
# Commands that build, install, benchmark or start other tests.
NOT_RUN = re.compile(
    r"(\w+=\S+ )*(\./dev|cmake|ninja|pip|export|mkdir -p build/|python3 -m venv|\.venv/|\S+/lit "
    r"|build/(fuzz|test)/|python (-m benchmarks|benchmarks/|test/))"
)


@dataclass
class Block:
    language: str
    text: str
    check: str | None
    subject: str | None

    def list_commands(self):
        """Each command, with the output that the block shows for it."""
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            return [part.split("\n", 1) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        lines = text.splitlines() if self.language == "sh" else []
        return [(line, "") for line in lines if line.strip() and not line.startswith("#")]


def find_blocks(page):
    return [
        Block(found["language"], textwrap.dedent(found["text"]), found["check"], found["subject"])
        for found in BLOCK.finditer(page.read_text())
    ]


def pages_with(wanted):
    pages = [page for page in PAGES if page != EXAMPLES and any(map(wanted, find_blocks(page)))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def find_missing_line(excerpt, text):
    """The first line of `excerpt` that `text` lacks at its place. Spacing and comments are free."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    for line in excerpt.splitlines():
        wanted = " ".join(re.sub(r"(^|\s)// .*", "", line).split())
        pattern = re.compile(".*".join(map(re.escape, wanted.split("..."))))
        if wanted not in ("", "...") and not any(map(pattern.fullmatch, lines)):
            return wanted
    return None


def assert_excerpt(excerpt, text):
    missing = find_missing_line(excerpt, text)
    assert missing is None, f"no line '{missing}' at its place in:\n{text[:20000]}"


@pytest.mark.parametrize(
    ("excerpt", "missing"),
    [
        ("a  = 1  // why\n...\nc ... 3", None),
        ("b = 2\na = 1", "a = 1"),
        ("a =", "a ="),
        ("a . 1", "a . 1"),
    ],
)
def test_excerpts_match_whole_lines_in_order(excerpt, missing):
    assert find_missing_line(excerpt, "a = 1\n  b = 2\nc = 3") == missing


@pytest.fixture
def folder(tmp_path):
    """A checkout, and a small network with its samples under the names that the manual uses."""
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
    for name in "examples", "include", "lib", "test":
        (tmp_path / name).symlink_to(ROOT / name)
    for name in "build", "build-run":
        (tmp_path / name).symlink_to(BIN.parent)
    return tmp_path


def run(command, folder):
    prelude = f'python() {{ "{sys.executable}" "$@"; }}; qfuse() {{ python -m qfuse "$@"; }}'
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", f"{prelude}\n{command}"],
        cwd=folder,
        env=ENVIRONMENT | {"PATH": os.pathsep.join([str(BIN), str(LLVM), os.environ["PATH"]])},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"$ {command}\n{result.stdout}"
    return result.stdout


def assert_names_exist(command):
    for path in re.findall(
        r"(?<![\w/.])(?:benchmarks|examples|test|tools|utils)/[\w/.*-]+", command
    ):
        assert any(ROOT.glob(path)), command
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    for name in re.findall(r"--preset (\w+)", command):
        assert name in [preset["name"] for preset in presets], command
    for name in re.findall(r"\./dev (\w+)", command):
        assert f"\n{name})" in (ROOT / "dev").read_text(), command


def assert_applies(diff, text):
    """A contributor who has followed the page has the new lines instead of the old."""
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    assert old in text or new in text, diff


@pages_with(lambda block: block.check or block.list_commands())
def test_commands_and_excerpts(page, folder):
    for block in find_blocks(page):
        if block.check == "write":
            (folder / block.subject).write_text(block.text)
        elif block.check == "excerpt":
            assert_excerpt(block.text, (folder / block.subject).read_text())
        elif block.check == "edit":
            assert_applies(block.text, (folder / block.subject).read_text())
        else:
            assert block.check in (None, "not run")
            for command, shown in block.list_commands():
                if block.check or NOT_RUN.match(command):
                    assert_names_exist(command)
                else:
                    assert_excerpt(shown, run(command, folder))


def find_error(text):
    """What `qfuse-opt` says of a piece of IR. Values that it leaves undefined may have any type."""
    if text.startswith("#"):
        text = f'"doc.attribute"() {{value = {text}}} : () -> ()'
    if "!q =" not in text:
        text = f"!q = !quant.uniform<i8:f32, 0.5>\n{text}"
    definitions = {}

    def parse():
        lines = [f'{name} = "doc.value"() : () -> {type}' for name, type in definitions.items()]
        command = [BIN / "qfuse-opt", "--allow-unregistered-dialect", "-o", os.devnull]
        source = "\n".join([text, *lines])
        return subprocess.run(command, input=source, capture_output=True, text=True, check=False)

    result = parse()
    for line, column in re.findall(r":(\d+):(\d+): error: use of undeclared SSA", result.stderr):
        name = re.match(r"%\w+", text.splitlines()[int(line) - 1][int(column) - 1 :])[0]
        definitions[name] = "none"
        definitions[name] = re.search(r"previously used here with type '(.*)'", parse().stderr)[1]
    result = parse() if definitions else result
    return result.stderr if result.returncode else None


def test_pieces_of_ir_are_verified():
    line = "%y = qfuse.math exp %x : (tensor<4xf32>) -> tensor<4x{}>"
    assert find_error(line.format("f32")) is None
    assert "(C2)" in find_error(line.format("i32"))


def is_plain_ir(block):
    return block.language == "mlir" and not block.check


@pages_with(is_plain_ir)
def test_ir_verifies(page):
    errors = [find_error(block.text) for block in find_blocks(page) if is_plain_ir(block)]
    assert not any(errors), "".join(filter(None, errors))


def test_pass_examples_are_those_of_the_lit_tests():
    written = runpy.run_path(str(ROOT / "utils/pass_examples.py"))["render"]()
    assert EXAMPLES.read_text() == written, "run utils/pass_examples.py"


def test_the_chart_shows_the_table():
    written = runpy.run_path(str(ROOT / "utils/speed_chart.py"))["render"]()
    assert (ROOT / "docs/speed.svg").read_text() == written, "run utils/speed_chart.py"


def test_each_pass_has_an_example():
    listing = run("qfuse-opt --help", ROOT)
    passes = set(re.findall(r"^ +--([\w-]*(?:qfuse|qkernel)[\w-]*) ", listing, re.MULTILINE))
    shown = {test.stem for test in ROOT.glob("test/docs/passes/*.mlir")}
    assert shown == passes - {"qfuse-print-statistics"}  # which changes no IR


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
