"""Run by a new environment's Python: gathers its native libraries in one folder, `native`.

MXNet's wheels expect the system to have CUDA, OpenMP and quadmath. Other wheels of the lock
bring them, so an environment needs no system package, and its OpenMP is pinned like the rest.
"""

import os
import sys
import sysconfig
from pathlib import Path

RENAMED = {
    "scikit_learn.libs/libgomp-*": "libgomp.so.1",
    "numpy.libs/libquadmath-*": "libquadmath.so.0",
    # cuDNN opens this one without a version.
    "nvidia/cuda_nvrtc/lib/libnvrtc.so.*": "libnvrtc.so",
}

if __name__ == "__main__":
    packages, native = Path(sysconfig.get_path("platlib")), Path(sys.prefix, "native")
    links = {path.name: path for path in packages.glob("nvidia/*/lib/*.so*")}
    links |= {name: path for pattern, name in RENAMED.items() for path in packages.glob(pattern)}
    native.mkdir()
    for name, path in links.items():
        (native / name).symlink_to(os.path.relpath(path, native))
