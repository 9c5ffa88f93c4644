"""The one place where numba's options are set."""

import contextlib
import fnmatch
import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])
PACKAGE = Path(__file__).parents[1]


@functools.cache
def package_digest() -> bytes:
    """Digest all of dseg's source, from any file of which a kernel may take a helper or a constant."""
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(fnmatch.filter(names, "[!.]*.py")):
            digest.update(Path(folder, name).read_bytes())
    return digest.digest()


@functools.cache
def announce_compiling() -> None:
    logging.getLogger(__name__).info("compiling kernels for this machine; they are kept for later runs")


class SharedCache(FunctionCache):
    """A cache that many processes may fill at once, and whose failures only cost time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba only watches the kernel's own file, and would go on running the old code of what that inlines.
        self._cache_file._source_stamp = self._cache_file._source_stamp, package_digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        if found is None:
            announce_compiling()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        # Unlocked writers give the same file name to different signatures or CPU types.
        with contextlib.suppress(OSError), FileLock(Path(self.cache_path) / "numba.lock", timeout=60):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a serial loop. Arithmetic stays strict, so vector and scalar code give the same bits."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # With no writable folder numba refuses to cache; each process then compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = SharedCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call, without the cost of counting references to its arrays."""
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **options))
