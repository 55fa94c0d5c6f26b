"""What `model.quantize` does to the other keys. Its own are null without it."""

from typing import Any

from rankwise.errors import InputError

QUANTIZED = "rankwise.nets.Quantized"
REPLACED = ("rankwise.nets.ConstrainedMlp", "rankwise.nets.SmallCnn", QUANTIZED)
BIT_PRICE = 5.0


def complete_quantized(model: Any, evaluation: Any) -> None:
    """Check `model.quantize` and its keys, and if it is on, make `model.net` the quantised one.

    The `nn_*` models keep their layers. Under `model.spectral_norm`, a matrix's norm is within 1.6%
    below `model.norm`. `model.rank` codes two factors in place of a matrix. If it is off, a key
    that needs it raises `InputError`.
    """
    front = {key: getattr(model, key, None) for key in ("pool", "contrast", "last_rank")}
    if not model.quantize:
        model.quantize = None
        own = {"model.last_rank": front["last_rank"], "model.bit_price": model.bit_price}
        if evaluation.tries is not None and not model.pick:
            raise InputError("evaluation.tries has no effect without model.quantize or model.pick.")
        for key, value in own.items():
            if value is not None:
                raise InputError(f"{key} has no effect without model.quantize=true.")
        return
    if (target := model.net.get("_target_")) not in REPLACED:
        raise InputError(
            f"model.quantize=true cannot code {target}. It works for model=small_cnn and the nn_* "
            "models, with their own networks."
        )
    if model.net.pop("dropout", 0):
        raise InputError("model.quantize=true takes no model.dropout. Remove one.")
    if model.net.get("channels") and model.net.get("spectral_norm"):
        raise InputError(
            "model.quantize=true cannot hold a convolution at model.spectral_norm. Remove one."
        )
    model.bit_price = BIT_PRICE if model.bit_price is None else model.bit_price
    model.net |= {key: value for key, value in front.items() if value is not None}
    model.net["_target_"] = QUANTIZED
