"""The linalg pipeline, for compilers that hand over MLIR as text."""

import os
from collections.abc import Iterable

from qfuse import _core


def optimize_linalg(
    text: str,
    *,
    target: str | os.PathLike[str] = "generic",
    exact: bool = False,
    keep: str | Iterable[str] = (),
) -> str:
    """Repairs a quantized model in linalg or TOSA, and returns it as linalg on int8.

    This is `qfuse-opt --qfuse-optimize-linalg`. `exact` allows no edit that requantizes, and
    `keep` names edits or rules to leave undone. Raises `ModelError` if the text is not valid MLIR.
    """
    denied = [keep] if isinstance(keep, str) else list(keep)
    return _core.optimize_linalg(text, os.fspath(target), exact, denied)
