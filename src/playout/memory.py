"""How much memory a job may take, so that one too large is refused before it begins."""

import sys
from contextlib import suppress
from pathlib import Path


def available_bytes() -> int:
    """Free memory, within this process's address-space limit and its container's."""
    import psutil

    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used, (cap, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - used.vms)
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    return max(min(limits), 0)
