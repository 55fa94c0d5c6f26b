"""Networks. Configs and stored runs name them as `_target_: rankwise.nets.NAME`.

A builder takes one sample's `in_shape` and `out_shape`, and its config keys.
"""

from rankwise.nets.all_conv import AllConv
from rankwise.nets.constrained import ConstrainedMlp
from rankwise.nets.convolutional import conv_down, conv_up
from rankwise.nets.dense import mlp
from rankwise.nets.quantized import Quantized
from rankwise.nets.small_cnn import SmallCnn

Layered = ConstrainedMlp | AllConv | SmallCnn | Quantized
"""These have `layers()`, a pure `run` of those layers, and a `plain()` copy."""

__all__ = ["AllConv", "ConstrainedMlp", "Quantized", "SmallCnn", "conv_down", "conv_up", "mlp"]
