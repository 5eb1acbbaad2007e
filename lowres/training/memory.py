"""Process-wide memory settings that make tensor work on a CPU faster."""

import ctypes
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

KERNELS_KEPT = 192
HUGE_PAGE_HEAP = 2**30 + 2**29  # of address space; only what is used takes memory
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@contextmanager
def tuned_memory() -> Iterator[None]:
    """Around every computation: oneDNN reads its variables when it first needs each cache. glibc's settings last."""
    _tune_allocator()
    # oneDNN and torch's wrapper each keep 1,024 compiled kernels by default, of over half a megabyte each.
    added = [name for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY") if name not in os.environ]
    os.environ.update(dict.fromkeys(added, str(KERNELS_KEPT)))
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@cache
def _tune_allocator() -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # glibc returns large freed blocks to the system, and each update would pay their page faults anew.
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # Grow the heap once and ask for huge pages there. Later tensors land in it, and miss the TLB far less.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(HUGE_PAGE_HEAP)):
        aligned = ctypes.c_void_p(start + -start % mmap.PAGESIZE)
        libc.madvise(aligned, ctypes.c_size_t(HUGE_PAGE_HEAP - mmap.PAGESIZE), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
