"""The build backend: scikit-build-core's, and then auditwheel.

auditwheel copies into the wheel each library that not every Linux system has, and gives the wheel
the oldest manylinux tag that its symbols allow.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403  The other hooks stay as they are.


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        repaired = Path(folder, "repaired")
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired, wheel]
        if subprocess.run(repair, check=False).returncode == 0:
            (wheel,) = repaired.iterdir()
        else:
            # No manylinux tag may fit a very new system, where `pip install .` must still work.
            print(f"warning: {wheel.name} works only on systems like this one", file=sys.stderr)
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
