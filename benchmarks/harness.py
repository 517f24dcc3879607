"""What the benchmarks share. It needs only the standard library, so peer scripts may import it too.

Peers live in virtual environments of their own, built on first use from `peers/requirements*.txt`.
`PLAYOUT_PEERS` says where (default `.venv-peers`) and `PLAYOUT_PEERS_PYTHON` with which interpreter.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benchmarks" / "peers"
SLOWING = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"


class Finished(NamedTuple):
    """A whole process: its wall time, its peak resident memory and what it printed.

    Linux counts the parent's memory at the launch too, so measure memory from a small process.
    """

    seconds: float
    mebibytes: float
    output: str

    @property
    def answer(self) -> Any:
        """The JSON value that ends the output, starting on a line of its own."""
        return json.loads(self.output[("\n" + self.output).rindex("\n{") :])


def clean_environment() -> dict[str, str]:
    """This process's variables without those that slow BLAS or imports."""
    return {name: value for name, value in os.environ.items() if name not in SLOWING}


def peer_python(environment: str = "") -> Path:
    """The interpreter that has `peers/requirements[-ENVIRONMENT].txt`, installed first if need be."""
    suffix = f"-{environment}" if environment else ""
    folder = Path(os.environ.get("PLAYOUT_PEERS", str(ROOT / ".venv-peers")) + suffix).absolute()
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        print(f"Installing peers in {folder}", file=sys.stderr)
        base = os.environ.get("PLAYOUT_PEERS_PYTHON", sys.executable)
        subprocess.run([base, "-m", "venv", folder], check=True)
        requirements = PEERS / f"requirements{suffix}.txt"
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        installed.touch()
    return python


def process(*command: object, repeats: int = 1, **variables: str) -> Finished:
    """The fastest of `repeats` runs of a command, with these extra environment variables."""

    def once() -> Finished:
        began, env = time.perf_counter(), clean_environment() | variables
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, cwd=ROOT, env=env) as child:
            output = child.stdout.read().decode()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args, output)
        return Finished(time.perf_counter() - began, usage.ru_maxrss / 1024, output)

    return min(once() for _ in range(repeats))


def peer(script: str, *arguments: object, environment: str = "", repeats: int = 1) -> Finished:
    """Run `peers/SCRIPT`, which ends by printing one JSON object. It can import from `benchmarks`."""
    python = peer_python(environment)
    return process(python, PEERS / script, *arguments, repeats=repeats, PYTHONPATH=str(ROOT))


@contextmanager
def one_core() -> Iterator[None]:
    """Pin this thread, and the threads and processes that it starts meanwhile, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def best_of(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The seconds taken by the fastest of `repeats` calls, and the last call's result."""
    best = math.inf
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - began)
    return best, result


def agree(workload: str, tolerance: float, **answers: float) -> None:
    """Stop unless all the named answers lie within `tolerance` of each other."""
    if not all(abs(a - b) <= tolerance for a in answers.values() for b in answers.values()):
        raise SystemExit(f"{workload}: the answers differ by more than {tolerance:g}: {answers}")


def row(
    workload: str, ours: float, name: str, theirs: float, unit: str, target: float | None, note: str = ""
) -> None:
    """Print playout's figure beside that of the peer `name`. Less is better, unless `unit` ends in "/s"."""
    ratio = ours / theirs if unit.endswith("/s") else theirs / ours
    verdict = "" if target is None else f"target {target:g}x {'met' if ratio >= target else 'MISSED'}"
    figures = f"playout {_figure(ours, unit):>16}  {name:>18} {_figure(theirs, unit):>16}"
    print(f"{workload:44} {figures} {ratio:8.2f}x  {verdict:18} {note}".rstrip(), flush=True)


def _figure(value: float, unit: str) -> str:
    scale, prefix = (1e6, "M") if value >= 999_500 else (1e3, "k") if value >= 10_000 else (1, "")
    return f"{float(f'{value / scale:.3g}'):g}{prefix} {unit}"
