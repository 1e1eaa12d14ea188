import os
from pathlib import Path

import lit.formats

config.name = "toy"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = f"{lit_config.params['build']}/test"
config.environment["PATH"] = os.pathsep.join(
    [lit_config.params["build"], lit_config.params["llvm"], config.environment["PATH"]]
)
