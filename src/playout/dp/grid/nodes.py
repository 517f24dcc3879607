"""The outcomes that stand for a continuous draw.

Uniform and beta draws take the Gauss-Legendre and Gauss-Jacobi rules. A normal draw takes the Gauss-Hermite rule, or
for many nodes the trapezoid rule, which wastes none on the far tails and so does better at a kink. A gamma draw takes
the quantiles of those normal nodes, scaled to the right mean.
"""

import functools

import numpy as np

from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.struct import Struct
from playout.runtime.tape import BETA, NORMAL, UNIFORM, Tape
from playout.util.arrays import lengthen

MAX_NODES = 2000
_MOST_HERMITE = 15


@functools.lru_cache(1024)
def rule(kind: int, a: float, b: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and probabilities for a standard distribution with the shapes `a` and `b`."""
    if kind == NORMAL:
        nodes, weights = _normal_rule(count)
    elif kind in (UNIFORM, BETA):
        nodes, weights = _beta_rule(a, b, count)
    else:
        from scipy import special  # Slow to import.

        scores, weights = _normal_rule(count)
        nodes = np.maximum(special.gammainccinv(a, special.ndtr(-scores)), 1e-300)
        nodes *= a / (weights @ nodes)
    return nodes, weights


def _normal_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    if count <= _MOST_HERMITE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        return nodes, weights / weights.sum()
    reach = np.sqrt(8 * np.log(count) - 2)  # What lies beyond falls as the fourth power of the count.
    nodes = np.linspace(-reach, reach, count)
    weights = np.exp(-(nodes**2) / 2)
    weights /= weights.sum()
    return nodes / np.sqrt(weights @ nodes**2), weights


def _beta_rule(a: float, b: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """By Golub and Welsch's method. SciPy's own rule overflows for shapes in the thousands."""
    from scipy.linalg import eigh_tridiagonal

    k = np.arange(1.0, count)
    total = 2 * k + a + b - 2
    diagonal = np.append(a / (a + b), 0.5 + (a - b) * (a + b - 2) / (2 * total * (total + 2)))
    ratio = np.append(1.0, (k[1:] + a + b - 2) / (total[1:] - 1))  # The first may be 0 / 0.
    beside = np.sqrt(k * (k + a - 1) * (k + b - 1) * ratio / (total + 1)) / total
    nodes, vectors = eigh_tridiagonal(diagonal, beside)
    return np.clip(nodes, 1e-300, 1 - 2.0**-53), vectors[0] ** 2


class Nodes(Struct):
    """One tape's rules of `count` nodes, by the kind and the shapes of the draw. `n_draws` counts their uses."""

    n_draws: int

    def __init__(self, count: int) -> None:
        key = np.zeros(3, np.int64)
        super().__init__(
            key=key,
            shapes=key[1:].view(np.float64),
            rules=StateIndex(3, 4),
            bits=np.zeros((0, count), np.int64),
            masses=np.zeros((0, count)),
            add_pointer=FunctionPointer.python(Nodes._add_rule),
            n_draws=0,
        )

    def pointer(self) -> FunctionPointer:
        """What a tape takes as its `node_pointer`."""
        return FunctionPointer(_offer, self)

    def _add_rule(self, kind: int) -> int:
        [row] = self.rules.extend(self.key[None])
        if row == len(self.bits):
            lengthen(self, 2 * row + 4, "bits", "masses")
        nodes, self.masses[row] = rule(kind, *self.shapes.tolist(), self.bits.shape[1])
        self.bits[row] = nodes.view(np.int64)
        return int(row)


@compiler(_nrt=False)
def _offer(nodes: Nodes, tape: Tape, kind: int) -> int:
    nodes.key[0] = kind
    nodes.shapes[0] = tape.shapes[0]
    nodes.shapes[1] = tape.shapes[1]
    row = np.int64(nodes.rules.find(nodes.key))
    if row < 0:
        row = call(nodes.add_pointer, nodes, kind)
    for i in range(nodes.bits.shape[1]):
        tape.offer(nodes.bits[row, i], nodes.masses[row, i])
    nodes.n_draws += 1
    return 1
