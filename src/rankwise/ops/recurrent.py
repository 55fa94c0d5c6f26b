"""Input gradients of recurrent networks on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def differentiable_rnns(network: object) -> Iterator[None]:
    """Switch cuDNN off within the block if `network` is a module with an RNN, LSTM or GRU in it.

    cuDNN's versions have no backward pass in evaluation mode, which an attack needs, and no second
    derivative, which a gradient penalty needs.
    """
    layers = network.modules() if isinstance(network, nn.Module) else ()
    enabled = torch.backends.cudnn.enabled
    if any(isinstance(layer, nn.RNNBase) for layer in layers):
        torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
