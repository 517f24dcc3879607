"""CUDA graphs. On a small batch, launching a pass's kernels one by one takes longer than running them."""

import functools
import inspect
import random
import sys
from collections import Counter
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from playout.networks.pytorch.modules import copy_of, generator_lock, on_this_thread
from playout.runtime.jit import collecting_later

_WARMUP_RUNS = 3  # Plain runs before a recording, in which the libraries set themselves up.


class CudaGraphs:
    """Runs pieces of work on a device. If `enabled`, each is soon recorded, and replayed from then on."""

    def __init__(self, device: torch.device, enabled: bool) -> None:
        self.device = device
        self.enabled = enabled
        self.runs: Counter[Hashable] = Counter()
        self.recorded: dict[Hashable, torch.cuda.CUDAGraph] = {}

    def run(self, name: Hashable, work: Callable[[], None]) -> None:
        """Start `work`, which under one name must always do the same to the same tensors."""
        if not self.enabled:
            return work()
        self.runs[name] += 1
        if self.runs[name] <= _WARMUP_RUNS:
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


_TORCHS_OWN = frozenset(vars(torch.nn.Module()))
_DATA_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_UNWATCHED = {"torch", "playout", *sys.stdlib_module_names}
_STATELESS = {"torch", "math", "builtins", "_operator"}


def is_replayable(module: torch.nn.Module, inputs: torch.Tensor) -> bool:
    """Whether a module does nothing but launch kernels, so that a CUDA graph, which does no more, can stand for it.

    A copy is tried on the device of `inputs`. It may not read a tensor's value, compute elsewhere, draw or keep count.
    """
    duplicate = copy_of(module).to(inputs.device)
    watcher = _OperationWatcher(inputs.device)

    def passes() -> None:
        duplicate.train()(inputs).sum().backward()
        duplicate.eval()(inputs)

    try:
        with generator_lock, torch.random.fork_rng([]), torch.enable_grad(), on_this_thread():
            before = _state(duplicate)
            with watcher:
                passes()
            return watcher.is_static and _reads(passes) == _reads(passes) and _state(duplicate) == before
    except Exception:  # What cannot be compared is not replayed.
        return False


class _OperationWatcher(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.is_static = True

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        places = {leaf.device for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf)}
        self.is_static &= places <= {self.device} and _DATA_DEPENDENT.isdisjoint(operation.tags)
        return result


def _state(module: torch.nn.Module) -> bytes:
    """The global random states, and what each layer keeps in its attributes."""
    kept: list[Any] = []
    for layer in module.modules():
        kept.append({name: value for name, value in vars(layer).items() if name not in _TORCHS_OWN})
        kept.append([id(buffer) for buffer in layer.buffers(recurse=False)])
    return cloudpickle.dumps((kept, random.getstate(), np.random.get_state()))


def _reads(work: Any) -> list[bytes]:
    """What each of the user's functions finds in its globals and its closure, as `work` calls it."""
    found: list[bytes] = []

    def on_call(frame: FrameType, *_: Any) -> None:
        code, names = frame.f_code, frame.f_globals
        if _package(names.get("__name__")) not in _UNWATCHED:
            values = [names[name] for name in code.co_names if name in names]
            values += [frame.f_locals.get(name) for name in code.co_freevars]
            if any(map(_is_opaque, values)):
                raise LookupError(f"{code.co_name} uses a library that may have state")
            found.append(
                cloudpickle.dumps([value for value in values if not isinstance(value, torch.nn.Module)])
            )

    theirs = sys.gettrace()
    sys.settrace(on_call)
    try:
        work()
    finally:
        sys.settrace(theirs)
    return found


def _is_opaque(value: Any) -> bool:
    """Whether it is a library or a native function that may give something new each time, as a clock does."""
    if inspect.ismodule(value):
        return _package(value.__name__) not in _STATELESS
    is_native = inspect.isroutine(value) and not inspect.isfunction(value)
    return is_native and _package(getattr(value, "__module__", None)) not in _STATELESS


def _package(name: str | None) -> str:
    return (name or "").partition(".")[0]
