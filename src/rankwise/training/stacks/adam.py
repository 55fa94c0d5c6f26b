"""Adam for a stack. torch's own takes no learning rate for each member."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTS = ("exp_avg", "exp_avg_sq")


class StackedAdam(torch.optim.Optimizer):
    """One Adam for all the members of a stack, which can load and save each member's state.

    Each parameter group of theirs is one (members, values) parameter here, a member to a row.
    """

    def __init__(self, flats: list[nn.Parameter], members: list[torch.optim.Optimizer]) -> None:
        groups = []
        for g, flat in enumerate(flats):
            theirs = members[0].param_groups[g]
            rates = [[member.param_groups[g]["initial_lr"]] for member in members]
            groups.append(
                {
                    "params": [flat],
                    "initial_lr": flat.new_tensor(rates),
                    "betas": theirs["betas"],
                    "eps": theirs["eps"],
                    "shapes": [parameter.shape for parameter in theirs["params"]],
                }
            )
        super().__init__(groups, {})
        self.taken = 0  # steps, the same for every member that is training
        self.moments = [{name: torch.zeros_like(flat) for name in MOMENTS} for flat in flats]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one Adam step for every member, each at its own learning rate."""
        if closure:
            closure()
        self.taken += 1
        with torch.no_grad():
            for group, moments in zip(self.param_groups, self.moments, strict=True):
                (flat,), (beta1, beta2) = group["params"], group["betas"]
                mean = moments["exp_avg"].lerp_(flat.grad, 1 - beta1)
                square = (
                    moments["exp_avg_sq"]
                    .mul_(beta2)
                    .addcmul_(flat.grad, flat.grad, value=1 - beta2)
                )
                scale = square.sqrt().div_((1 - beta2**self.taken) ** 0.5).add_(group["eps"])
                flat.addcdiv_(mean * group["lr"], scale, value=-1 / (1 - beta1**self.taken))

    def _pieces(self, member: int) -> list[dict[str, Tensor]]:
        """Views of one member's moments, for each of its parameters in turn."""
        pieces = []
        for group, moments in zip(self.param_groups, self.moments, strict=True):
            sizes = [shape.numel() for shape in group["shapes"]]
            split = {name: moments[name][member].split(sizes) for name in MOMENTS}
            pieces += [
                {name: split[name][i].view(shape) for name in MOMENTS}
                for i, shape in enumerate(group["shapes"])
            ]
        return pieces

    def load_member(self, member: int, saved: dict[str, Any] | None) -> None:
        """Set one member's moments from its own Adam's `state_dict`, or to 0 if it has none.

        The step count, which all members share, is set from it too.
        """
        state = saved["state"] if saved else {}
        self.taken = int(state[0]["step"]) if state else 0
        for i, piece in enumerate(self._pieces(member)):
            for name in MOMENTS:
                piece[name][...] = state[i][name] if state else 0

    def member_state(self, member: int) -> dict[str, Any]:
        """One member's moments as torch's `state_dict`, so that its job can resume on its own."""
        state = {
            i: {"step": torch.tensor(float(self.taken)), **{k: v.clone() for k, v in piece.items()}}
            for i, piece in enumerate(self._pieces(member))
        }
        return {"state": state if self.taken else {}}
