"""Compiles the kernels for families of CPUs when the image is built, and picks a family at each start.

Left alone, numba would compile for the builder's exact CPU, and again at every start on any other.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

# LLVM's names. NumPy itself needs v2; v3 adds AVX2.
_BASELINE, _AVX2 = "x86-64-v2", "x86-64-v3"
_TARGETS = (_BASELINE, _AVX2) if platform.machine() == "x86_64" else ("generic",)
_IMPORT_CORE = """
import importlib, pkgutil, hashmesh_core
for module in pkgutil.walk_packages(hashmesh_core.__path__, "hashmesh_core."):
    importlib.import_module(module.name)
"""


def _settings(target: str) -> dict[str, str]:
    folder = Path(sys.prefix, "kernels", target)
    return {"NUMBA_CPU_NAME": target, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(folder)}


def select() -> None:
    """Call before numba is imported. Whoever sets NUMBA_CPU_NAME gets numba's own behaviour."""
    if "NUMBA_CPU_NAME" in os.environ:
        return
    import numpy as np

    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    os.environ.update(_settings(_AVX2 if "X86_V3" in found else _TARGETS[0]))
    os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = "kernel_locator.ReadOnly,UserWideCacheLocator"


def _compile() -> None:
    """Importing compiles the kernels and runs none, so the builder need not have these CPUs."""
    command = [sys.executable, "-c", _IMPORT_CORE]
    compilers = [subprocess.Popen(command, env=os.environ | _settings(target)) for target in _TARGETS]
    if any(compiler.wait() for compiler in compilers):
        sys.exit("the kernels did not compile")


if __name__ == "__main__":
    _compile()
