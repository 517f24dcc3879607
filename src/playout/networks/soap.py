"""Adam in the eigenbasis of each layer's inputs and errors, as in SOAP (Vyas et al. 2024).

Inputs that move together, such as the orders in a pipeline, make plain Adam slow to find their small differences.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from playout.networks.adam import Adam
from playout.networks.matrices import PLAIN, block, multiply
from playout.runtime.jit import kernel
from playout.runtime.struct import Struct
from playout.util.arrays import aligned_zeros

_MAX_SIDE = (
    257  # A matrix with more rows is rotated only on the right, as the rest would outweigh a gradient.
)
_RENEWAL = 0.2  # The weight of the latest batch in a covariance.
_MATRIX = np.dtype([(name, "i8") for name in ("rows", "columns", "at", "left_at", "right_at")])
"""A matrix begins `at` a place in the vector of weights, and its two bases at places in that of bases."""


class Soap(Struct):
    """The optimiser of matrices of these `shapes`, which follow each other in one vector.

    It is plain Adam until `observe` has seen a batch and `rotate` has been called.
    """

    def __init__(self, shapes: Sequence[tuple[int, int]]) -> None:
        sides = [side for rows, columns in shapes for side in (rows * (rows <= _MAX_SIDE), columns)]
        bases_at = np.cumsum([0, *(-(-side * side // 16) * 16 for side in sides)]).tolist()
        weights_at = [0, *itertools.accumulate(rows * columns for rows, columns in shapes)]
        matrices = [(*shape, weights_at[i], *bases_at[2 * i : 2 * i + 2]) for i, shape in enumerate(shapes)]
        super().__init__(
            matrices=np.array(matrices, _MATRIX),
            adam=Adam(weights_at[-1], decay=0.99, epsilon=1e-7),
            steps=0,
            bases=aligned_zeros(bases_at[-1], np.float32),  # Each has an eigenvector in every column.
            inverses=aligned_zeros(bases_at[-1], np.float32),
            rotated=aligned_zeros(weights_at[-1], np.float32),
            change=aligned_zeros(weights_at[-1], np.float32),
            spare=aligned_zeros(max(rows * columns for rows, columns in shapes), np.float32),
        )
        self.covariances = np.zeros(bases_at[-1])
        self.squares = list(zip(bases_at, sides))
        for basis in self._squares(self.bases) + self._squares(self.inverses):
            np.fill_diagonal(basis, 1)

    def _squares(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of the left and the right square of each matrix in turn."""
        return [flat[at : at + side * side].reshape(side, side) for at, side in self.squares]

    def state(self) -> dict[str, np.ndarray]:
        """Its arrays, uncopied, by their names in a checkpoint."""
        return self.adam.state() | {
            "bases": self.bases,
            "inverses": self.inverses,
            "covariances": self.covariances,
        }

    def observe(self, factors: Sequence[np.ndarray]) -> None:
        """Take in a minibatch: for each matrix, the two `factors` whose `left.T @ right` was its gradient."""
        self.covariances *= 1 - _RENEWAL
        for covariance, factor in zip(self._squares(self.covariances), factors, strict=True):
            if len(covariance):
                side = factor.shape[1]
                covariance[:side, :side] += _RENEWAL * (factor.T @ factor)

    def rotate(self) -> None:
        """Turn the bases to the eigenvectors of what has been observed, and Adam's moments with them."""
        turns = []
        for covariance, basis, inverse in zip(
            *map(self._squares, (self.covariances, self.bases, self.inverses))
        ):
            used = np.flatnonzero(covariance.diagonal())  # Padding, and inputs that are always 0, stay apart.
            square = np.ix_(used, used)
            new = np.eye(len(basis), dtype=np.float32)
            new[square] = np.linalg.eigh(covariance[square])[1]
            turns.append(inverse @ new)
            basis[:] = new
            inverse[:] = new.T
        for (rows, columns, at, _, _), left, right in zip(self.matrices.tolist(), turns[::2], turns[1::2]):
            for power, moments in (1, self.adam.first_moment), (2, self.adam.second_moment):
                moment = moments[at : at + rows * columns].reshape(rows, columns)
                moment[:] = moment @ right**power
                if len(left):
                    moment[:] = left.T**power @ moment

    @kernel
    def step(self, weights: np.ndarray, gradient: np.ndarray, learning_rate: float, max_norm: float) -> None:
        """`Adam.step`, in the bases."""
        rotated, change = self.rotated, self.change
        self.transform(rotated, gradient, self.bases)
        for i in range(len(change)):
            change[i] = 0
        self.adam.steps = self.steps
        self.adam.step(change, rotated, learning_rate, max_norm)
        self.steps += 1
        self.transform(rotated, change, self.inverses)
        for i in range(len(weights)):
            weights[i] += rotated[i]

    @kernel
    def transform(self, out: np.ndarray, flat: np.ndarray, bases: np.ndarray) -> None:
        """Set each matrix of `out` to `left.T @ matrix @ right`, from that in `flat` and its two `bases`."""
        for place in self.matrices:
            rows, columns = place.rows, place.columns
            matrix = block(flat, place.at, rows, columns)
            if rows <= _MAX_SIDE:
                left = block(bases, place.left_at, rows, rows)
                spare = block(self.spare, 0, rows, columns)
                multiply(spare, left, True, matrix, (rows, rows, columns), PLAIN, spare)
                matrix = spare
            right = block(bases, place.right_at, columns, columns)
            result = block(out, place.at, rows, columns)
            multiply(result, matrix, False, right, (rows, columns, columns), PLAIN, result)
