"""Training on interval bounds (Gowal et al., 2018), so that the network can be certified."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from rankwise.attacks.training import Attacker
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.intervals import interval_margins
from rankwise.bounds.certificates.operations import Weighted
from rankwise.errors import InputError
from rankwise.nets import Layered
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast


class Interval:
    """The cross-entropy of the worst logits that interval bounds allow, `loss=interval`.

    With mₖ a lower bound on the true class's lead over class k throughout the ball, the worst loss
    is ln(1 + Σₖ exp(−mₖ)). It is mixed with the clean cross-entropy. The loss takes ε and the norm
    from the run's attack, and runs no attack.

    Args:
        ramp: The share of the training over which ε rises from 0.
        widen: The multiple of the attack's ε at which it ends.
        clean: The weight of the clean cross-entropy, which falls from 1 to this during the ramp.
        double_up_to: A small ε is doubled instead of widened, but not beyond this value.

    Raises:
        InputError: If a setting is out of range.

    Example:
        ε = 0.5 can just erase a lead of 1, so the loss rises from the clean one to ln 2:

        >>> import torch, types
        >>> from rankwise.attacks.threat import Threat
        >>> network = torch.nn.Linear(2, 2, bias=False)
        >>> network.weight.data = torch.eye(2)
        >>> x, y = torch.tensor([[1.0, 0.0]]), torch.tensor([0])
        >>> attack = types.SimpleNamespace(threat=Threat(0.5), attacked=torch.tensor([True]))
        >>> loss = Interval(ramp=0.5, widen=1, clean=0)
        >>> [round(loss(network, x, y, attack, progress).item(), 4) for progress in (0, 1)]
        [0.3133, 0.6931]
    """

    def __init__(self, ramp: float, widen: float, clean: float, double_up_to: float = 0) -> None:
        numbers = all(isinstance(each, int | float) for each in (ramp, widen, clean, double_up_to))
        if not numbers or not (0 <= ramp <= 1 and 0 <= clean <= 1 and widen > 0):
            raise InputError(
                "All must be numbers: `ramp` and `clean` from 0 to 1, and `widen` above 0."
            )
        self.ramp, self.widen, self.clean = ramp, widen, clean
        self.double_up_to = double_up_to
        self._graph: OperationGraph | None = None

    def __call__(
        self, network: nn.Module, x: Tensor, y: Tensor, attack: Attacker, progress: float
    ) -> Tensor:
        """Compute the mean loss of a batch.

        Args:
            network: The classifier, from (n, ...) samples to (n, classes) logits.
            x: The clean batch, of shape (n, ...).
            y: Its class numbers, of shape (n,).
            attack: The run's attack, which gives the ball and the samples that are attacked.
            progress: The share of the training that is done.
        """
        risen = min(progress / self.ramp, 1) if self.ramp else 1.0
        epsilon = torch.as_tensor(attack.threat.epsilon)
        widest = (self.widen * epsilon).maximum((2 * epsilon).clamp_max(self.double_up_to))
        sizes = risen * widest * attack.attacked
        threat = attack.threat._replace(epsilon=sizes.reshape(-1, *[1] * (x.ndim - 1)))
        clean = 1 - risen * (1 - self.clean)
        with torch.set_grad_enabled(clean > 0):
            logits = network(x).float()
        with no_autocast(x):
            margins = interval_margins(self._operation_graph(network, x), x, y, threat)
        worst = pad(-margins, (1, 0)).logsumexp(1).mean()
        return clean * cross_entropy(logits, y) + (1 - clean) * worst if clean else worst

    def _operation_graph(self, network: nn.Module, x: Tensor) -> OperationGraph:
        """Return the network's operation graph, which is traced once, with this step's weights."""
        if self._graph is None:
            with evaluating(network), torch.no_grad():
                traced = network.plain() if isinstance(network, Layered) else network
                self._graph = OperationGraph(traced, x[torch.arange(3) % len(x)])
        if isinstance(network, Layered):
            weighted = (each for each in self._graph.operations if isinstance(each, Weighted))
            for operation, layer in zip(weighted, network.layers(), strict=True):
                operation.replaced = layer
        return self._graph
