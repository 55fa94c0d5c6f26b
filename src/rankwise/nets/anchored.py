"""A network together with the weights that it started from."""

from copy import deepcopy

from torch import Tensor, nn

from rankwise.nets.all_conv import AllConv
from rankwise.nets.constrained import ConstrainedMlp


class Anchored(nn.Module):
    """The initial weights are part of the state, so they outlast a resume and a fine-tuning."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net, self.initial = net, deepcopy(net).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


def plain(net: nn.Module) -> nn.Module:
    """Our constrained networks as standard layers, and any other as it is."""
    net = net.net if isinstance(net, Anchored) else net
    return net.plain() if isinstance(net, ConstrainedMlp | AllConv) else net
