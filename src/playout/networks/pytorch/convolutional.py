"""The convolutional network for images."""

from typing import Any

import numpy as np
import torch
from torch import nn

from playout.errors import PlayoutError
from playout.networks.matrices import PLAIN, multiply, padded, transpose
from playout.runtime.jit import routine


class Convolutional(nn.Module):
    """For images, channels first or last, or stacks of them.

    From 36 pixels a side it is the network of Mnih et al. 2015, and below that MinAtar's (Young and Tian 2019).
    """

    def __init__(self, shape: tuple[int, ...], n_outputs: int) -> None:
        super().__init__()
        if len(shape) not in (2, 3, 4):
            raise PlayoutError(f'network="conv" is for images, and observations here have shape {shape}.')
        self.channels_last = len(shape) == 4 or (len(shape) == 3 and shape[2] <= shape[0])
        sample = self.arrange(torch.zeros(1, *shape))
        _, channels, *sides = sample.shape
        self.is_large = min(sides) >= 36
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if self.is_large else [(16, min(3, *sides), 1)]
        self.filters = nn.ModuleList()
        for filters, side, stride in layers:
            self.filters.append(
                nn.Conv2d(channels, filters, side, stride).to(memory_format=torch.channels_last)
            )
            channels = filters
            sample = self.filters[-1](sample)
        dense = nn.Linear(sample.numel(), 512 if self.is_large else 128)
        # Stored files know the parameters by these attributes' names.
        self.weights = nn.Parameter(dense.weight.detach().T.contiguous())
        self.biases = dense.bias
        self.head = nn.Linear(dense.out_features, n_outputs)
        self._list_parameters()

    def _apply(self, *arguments: Any, **options: Any) -> nn.Module:
        """PyTorch's hook for a change of device or type, which may replace the parameters."""
        super()._apply(*arguments, **options)
        self._list_parameters()
        return self

    def _list_parameters(self) -> None:
        """Keep them at hand, as finding each through its module takes a microsecond."""
        self.convolutions = [(layer.weight, layer.bias, layer.stride) for layer in self.filters]
        self.dense = self.weights, self.biases, self.head.weight, self.head.bias

    def arrange(self, images: torch.Tensor) -> torch.Tensor:
        """The batch with one axis of channels, before those of the rows and the columns."""
        if self.channels_last:
            images = images.movedim(-1, -3)
        return images if images.ndim == 4 else images.reshape(len(images), -1, *images.shape[-2:])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        weights, biases, *head = self.dense
        x = self.arrange(images)
        for convolution in self.convolutions:
            x = torch.conv2d(x, *convolution).relu_()
        x = x.permute(0, 2, 3, 1).flatten(1)  # Channels come last in memory, so this copies nothing.
        if x.is_cpu and x.shape[0] > 1 and not self.is_large:
            x = Product.apply(x, weights).add_(biases)
        else:
            x = torch.addmm(biases, x, weights)
        return nn.functional.linear(x.relu_(), *head)


class Product(torch.autograd.Function):
    """`x @ weights` on the CPU by playout's own kernel, which outruns PyTorch's BLAS on a small dense layer.

    Both sides of `weights` must be multiples of `matrices.PAD`.
    """

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        context.arrays = x.detach().contiguous().numpy(), weights.detach().numpy()
        y = x.new_empty(x.shape[0], weights.shape[1])
        _forward(y.numpy(), *context.arrays)
        return y

    @staticmethod
    def backward(context: Any, y_gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, weights = context.arrays
        x_gradient = y_gradient.new_empty(padded(len(x)), x.shape[1])
        weights_gradient = y_gradient.new_empty(weights.shape)
        _backward(x_gradient.numpy(), weights_gradient.numpy(), x, weights, y_gradient.contiguous().numpy())
        return x_gradient[: len(x)], weights_gradient


@routine
def _forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    multiply(y, x, False, weights, (len(x), len(weights), weights.shape[1]), PLAIN, y)


@routine
def _backward(
    x_gradient: np.ndarray,
    weights_gradient: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    y_gradient: np.ndarray,
) -> None:
    rows = len(x)
    inputs, outputs = weights.shape
    multiply(weights_gradient, x, True, y_gradient, (inputs, rows, outputs), PLAIN, x)
    # Transposing the batch is less work than transposing the weights.
    y_transposed = np.zeros((outputs, padded(rows)), np.float32)
    x_transposed = np.empty((inputs, padded(rows)), np.float32)
    y_transposed[:, :rows] = y_gradient.T
    multiply(x_transposed, weights, False, y_transposed, (inputs, outputs, padded(rows)), PLAIN, x)
    transpose(x_gradient, x_transposed, inputs, rows)
