"""CUDA graphs. At DQN's batch sizes, launching a pass's kernels one by one takes longer than running them."""

import copy
import functools
import gc
import random
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from playout.deep.modules import generator_lock, on_this_thread

_REHEARSALS = 3  # Plain runs before a recording, in which the libraries set themselves up.
_TORCHS_OWN = frozenset(vars(torch.nn.Module()))
_DATA_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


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
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # Freeing an old graph would spoil the recording.
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                work()
        finally:
            if collects:
                gc.enable()
        return graph

    @functools.cached_property
    def _stream(self) -> torch.cuda.Stream:
        """One for all recordings, as a backward pass goes to the stream of its forward pass."""
        return torch.cuda.Stream(self.device)

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()


def is_replayable(module: torch.nn.Module, inputs: torch.Tensor) -> bool:
    """Whether the module, on the device of `inputs`, does nothing but launch kernels. A replay does no more.

    So it may not branch on a tensor's value, compute on another device, draw Python's random numbers or keep count.
    """
    twin, watch = copy.deepcopy(module).to(inputs.device), _Watch(inputs.device)
    try:
        before = _python_state(twin)
        with generator_lock, torch.random.fork_rng([]), watch, torch.enable_grad(), on_this_thread():
            twin.train()(inputs).sum().backward()
            twin.eval()(inputs)
        return watch.is_static and _python_state(twin) == before
    except Exception:
        return False


class _Watch(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.is_static = device, True

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        places = {leaf.device for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf)}
        self.is_static &= places <= {self.device} and _DATA_DEPENDENT.isdisjoint(operation.tags)
        return result


def _python_state(module: torch.nn.Module) -> bytes:
    """The random states, and what each layer keeps in its attributes or its code's globals."""
    kept: list[Any] = []
    for layer in module.modules():
        kept.append({name: value for name, value in vars(layer).items() if name not in _TORCHS_OWN})
        kept.append([id(buffer) for buffer in layer.buffers(recurse=False)])
        kept.append((layer._forward_hooks, layer._forward_pre_hooks))
        code, names = layer.forward.__code__, layer.forward.__globals__
        kept.append([names[name] for name in code.co_names if name in names])
    return cloudpickle.dumps((kept, random.getstate(), np.random.get_state()))
