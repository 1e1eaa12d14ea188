"""The commands `qfuse-opt` and `qfuse-translate` of the wheel."""

import os
import sys

from qfuse import _core


def opt() -> int:
    return _core.run_tool(False, [os.fsencode(argument) for argument in sys.argv])


def translate() -> int:
    return _core.run_tool(True, [os.fsencode(argument) for argument in sys.argv])
