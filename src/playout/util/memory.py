"""How much memory a job may take, so that one too large is refused before it begins; and arrays that grow."""

import mmap
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_SMALL = 1 << 26  # Bytes that are not worth asking about.
_CAN_REMAP = sys.platform == "linux"
_PRIVATE: dict[str, Any] = {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE}


def available_bytes() -> int:
    """Free memory, within this process's address-space limit and its container's."""
    import psutil

    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - used.vms)
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    return max(min(limits), 0)


def fits(size: int) -> bool:
    """Whether there is room for `size` more bytes."""
    return size < _SMALL or size < available_bytes()


class Growing:
    """An array of zeros that can be lengthened.

    Unlike `ndarray.resize` it writes nothing, so a page costs time and memory only once a thread fills it.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.size = np.dtype(dtype), 0
        self._pages = mmap.mmap(-1, mmap.PAGESIZE, **_PRIVATE)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def lengthen(self, count: int) -> int:
        """Add `count` zeros, and return where they begin. No `view` may be alive."""
        if (needed := (self.size + count) * self.dtype.itemsize) > len(self._pages):
            try:
                if _CAN_REMAP:
                    self._pages.resize(needed + needed // 16)
                else:
                    old, self._pages = self._pages, mmap.mmap(-1, 2 * needed, **_PRIVATE)
                    self._pages.write(memoryview(old)[: self.nbytes])
            except OSError as error:
                raise MemoryError from error
        self.size += count
        return self.size - count

    def view(self) -> np.ndarray:
        return np.frombuffer(self._pages, self.dtype, self.size)

    def finished(self) -> np.ndarray:
        """The array, to keep. A small one is copied, since a process may hold only so many mappings."""
        return self.view() if self.nbytes > 1 << 20 else self.view().copy()
