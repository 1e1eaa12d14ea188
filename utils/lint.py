"""Run clang-format, clang-tidy, ruff and mypy. Needs a finished build in build/."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
VERDICTS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "qfuse" / "clang-tidy"
CLANG_FORMAT = os.environ.get("CLANG_FORMAT", "clang-format-22")
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
BATCH = 8


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def headers_by_source() -> dict[Path, list[Path]]:
    """The project's own files that each translation unit read, as Ninja recorded them."""
    units = {}
    for record in output("ninja", "-C", BUILD, "-t", "deps").strip().split("\n\n"):
        files = [Path(os.path.normpath(BUILD / line.strip())) for line in record.splitlines()[1:]]
        own = [file for file in files if file.is_relative_to(ROOT)]
        # The files of a precompiled header come before the unit's source.
        if source := next((file for file in own if file.suffix in (".c", ".cpp")), None):
            units[source] = own
    return units


def read_flags() -> dict[Path, tuple[str, ...]]:
    """Each source's compile command without the compiler and the closing `-o OBJECT -c SOURCE`."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]): tuple(shlex.split(entry["command"])[1:-4]) for entry in database}


def find_clean(sources: list[Path], flags: tuple[str, ...]) -> list[Path]:
    """Checks sources of one folder as one unit, since most of a unit's time goes to MLIR's headers.

    Halves are tried if that fails, as when two files use one name. Only a lone file is reported.
    """
    with tempfile.NamedTemporaryFile(suffix=sources[0].suffix) as joined:
        joined.write(b"".join(source.read_bytes() for source in sources))
        joined.flush()
        unit = joined.name if len(sources) > 1 else sources[0]
        options = "--quiet", f"--config-file={ROOT / '.clang-tidy'}"
        command = [CLANG_TIDY, *options, unit, "--", *flags, "-iquote", sources[0].parent]
        result = subprocess.run(command, cwd=BUILD, check=False, capture_output=True, text=True)
    if result.returncode == 0:
        return sources
    if len(sources) == 1:
        print(result.stdout, result.stderr, flush=True)
        return []
    half = len(sources) // 2
    return find_clean(sources[:half], flags) + find_clean(sources[half:], flags)


def tidy(sources: list[Path]) -> bool:
    """A source that passed is skipped until its text, headers, flags or the checks change."""
    flags, headers = read_flags(), headers_by_source()
    checks = output(CLANG_TIDY, "--version") + digest(ROOT / ".clang-tidy")
    VERDICTS.mkdir(parents=True, exist_ok=True)
    verdicts, groups = {}, defaultdict(list)
    for source in sources:
        if source not in headers:
            print(f"{source}: not part of the build, so clang-tidy cannot check it")
            continue
        inputs = [checks, *flags[source], *map(digest, headers[source])]
        key = hashlib.sha256("\n".join(inputs).replace(str(ROOT), "").encode()).hexdigest()
        verdicts[source] = VERDICTS / key
        if not verdicts[source].exists():
            groups[source.parent, flags[source]].append(source)

    def check(batch: list[Path]) -> None:
        for source in find_clean(batch, flags[batch[0]]):
            verdicts[source].touch()

    batches = [
        group[first : first + BATCH]
        for group in groups.values()
        for first in range(0, len(group), BATCH)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(check, batches))
    return len(verdicts) == len(sources) and all(path.exists() for path in verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=["."], help="limit the C++ checks to these")
    listed = output("git", "ls-files", "-co", "--exclude-standard", *parser.parse_args().paths)
    files = [ROOT / name for name in listed.splitlines() if (ROOT / name).exists()]
    cpp = [file for file in files if file.suffix in (".c", ".h", ".cpp", ".cu")]
    results = {
        "clang-format": not cpp or passes(CLANG_FORMAT, "--dry-run", "--Werror", *cpp),
        "ruff check": passes(sys.executable, "-m", "ruff", "check", "--quiet"),
        "ruff format": passes(sys.executable, "-m", "ruff", "format", "--check", "--quiet"),
        "mypy": passes(sys.executable, "-m", "mypy", "--no-error-summary"),
        "clang-tidy": tidy([file for file in cpp if file.suffix in (".c", ".cpp")]),
    }
    for name, passed in results.items():
        print(f"{name}: {'clean' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
