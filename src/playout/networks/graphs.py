"""CUDA graphs. At DQN's batch sizes, launching a pass's kernels one by one takes longer than running them."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable

import torch

from playout.networks.modules import generator_lock
from playout.runtime.jit import collecting_later

_REHEARSALS = 3  # Plain runs before a recording, in which the libraries set themselves up.


class Graphs:
    """Runs pieces of work on a device. If `enabled`, each is soon recorded, and replayed from then on."""

    def __init__(self, device: torch.device, enabled: bool) -> None:
        self.device, self.enabled = device, enabled
        self.runs: Counter[Hashable] = Counter()
        self.recorded: dict[Hashable, torch.cuda.CUDAGraph] = {}

    def run(self, name: Hashable, work: Callable[[], None]) -> None:
        """Start `work`, which under one name must always do the same to the same tensors."""
        if not self.enabled:
            return work()
        self.runs[name] += 1
        if self.runs[name] <= _REHEARSALS:
            return work()
        with generator_lock:  # A graph that draws cannot start while another is being recorded.
            if name not in self.recorded:
                self.recorded[name] = self._record(work)
            self.recorded[name].replay()

    def _record(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Freeing an old graph would spoil the recording.
        with (
            collecting_later(),
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            work()
        return graph

    @functools.cached_property
    def _stream(self) -> torch.cuda.Stream:
        """One for all recordings, as a backward pass goes to the stream of its forward pass."""
        return torch.cuda.Stream(self.device)

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()
