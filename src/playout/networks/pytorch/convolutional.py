"""A small dense layer for PyTorch whose products are playout's own, which at this size outrun its BLAS."""

from typing import Any

import numpy as np
import torch

from playout.networks.matrices import PLAIN, multiply, padded, transpose
from playout.runtime.jit import routine


class Product(torch.autograd.Function):
    """`x @ weights` on the CPU. Both sides of `weights` must be multiples of `matrices.PAD`."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        context.arrays = x.detach().contiguous().numpy(), weights.detach().numpy()
        y = x.new_empty(x.shape[0], weights.shape[1])
        _forward(y.numpy(), *context.arrays)
        return y

    @staticmethod
    def backward(context: Any, error: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, weights = context.arrays
        at_x, at_weights = error.new_empty(padded(len(x)), x.shape[1]), error.new_empty(weights.shape)
        _backward(at_x.numpy(), at_weights.numpy(), x, weights, error.contiguous().numpy())
        return at_x[: len(x)], at_weights


@routine
def _forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    multiply(y, x, False, weights, (len(x), len(weights), weights.shape[1]), PLAIN, y)


@routine
def _backward(
    at_x: np.ndarray, at_weights: np.ndarray, x: np.ndarray, weights: np.ndarray, error: np.ndarray
) -> None:
    rows, (inputs, outputs) = len(x), weights.shape
    multiply(at_weights, x, True, error, (inputs, rows, outputs), PLAIN, x)
    # Turning the batch is less work than turning the weights.
    errors, turned = (
        np.zeros((outputs, padded(rows)), np.float32),
        np.empty((inputs, padded(rows)), np.float32),
    )
    errors[:, :rows] = error.T
    multiply(turned, weights, False, errors, (inputs, outputs, padded(rows)), PLAIN, x)
    transpose(at_x, turned, inputs, rows)
