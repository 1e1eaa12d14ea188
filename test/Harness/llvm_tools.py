"""Where the build found LLVM's programs."""

import re
from pathlib import Path

from kernel_runs import BIN

_CONFIG = (BIN.parent / "test/lit.site.cfg.py").read_text()
LLVM = Path(re.search(r'llvm_tools_dir = "(.*)"', _CONFIG)[1])
