"""Run clang-format, clang-tidy, ruff and mypy. Needs a finished build in build/."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
VERDICTS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "qfuse" / "clang-tidy"
CLANG_FORMAT = os.environ.get("CLANG_FORMAT", "clang-format-22")
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")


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


def tidy(sources: list[Path]) -> bool:
    """A unit that passed is skipped until its text, headers, flags or the checks change."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database}
    headers = headers_by_source()
    checks = output(CLANG_TIDY, "--version") + digest(ROOT / ".clang-tidy")
    VERDICTS.mkdir(parents=True, exist_ok=True)

    def check(source: Path) -> bool:
        if source not in headers:
            print(f"{source}: not part of the build, so clang-tidy cannot check it")
            return False
        inputs = [checks, commands[source].replace(str(ROOT), ""), *map(digest, headers[source])]
        verdict = VERDICTS / hashlib.sha256("\n".join(inputs).encode()).hexdigest()
        if verdict.exists():
            return True
        command = [CLANG_TIDY, "--quiet", "-p", str(BUILD), str(source)]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode:
            print(result.stdout, result.stderr, flush=True)
        else:
            verdict.touch()
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, sources)))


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
