"""Training on interval bounds (Gowal et al., 2018), so that the network can be certified."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from rankwise.attacks.threat import Threat, per_sample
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
    is ln(1 + Σₖ exp(−mₖ)). As in MTL-IBP (De Palma et al., 2024), the share `mix` of it is
    replaced by the cross-entropy on the attacked batch. That gives a more accurate network, which
    takes more than intervals to certify. The loss takes ε and the norm from the run's attack.

    Args:
        ramp: The share of the training over which ε rises from 0.
        widen: The multiple of the attack's ε at which it ends.
        clean: The weight of the clean cross-entropy. Without a `mix`, it falls from 1 to this
            during the ramp.
        double_up_to: A small ε is doubled instead of widened, but not beyond this value.
        mix: The share of the attacked loss. At 0 or None, no attack runs.
        quick: Whether the attack is one FGSM step at the intervals' ε, in place of the run's, and
            only the share √(1 − `mix`) of each batch is bounded.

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

    def __init__(
        self,
        ramp: float,
        widen: float,
        clean: float,
        double_up_to: float = 0,
        mix: float | None = None,
        quick: bool = False,
    ) -> None:
        shares = ramp, clean, 0 if mix is None else mix
        numbers = all(isinstance(n, int | float) for n in (*shares, widen, double_up_to))
        if not numbers or not all(0 <= share <= 1 for share in shares) or not widen > 0:
            raise InputError(
                "All must be numbers: `ramp`, `clean` and `mix` from 0 to 1, and `widen` above 0."
            )
        if not isinstance(quick, bool):
            raise InputError("`quick` must be true or false.")
        self.ramp, self.widen, self.clean = ramp, widen, clean
        self.double_up_to, self.mix, self.quick = double_up_to, mix or 0.0, quick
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
        threat = attack.threat._replace(epsilon=per_sample(sizes, x))
        mix, terms = self.mix, []
        clean = self.clean if mix else 1 - risen * (1 - self.clean)
        if clean or not mix:  # one pass is needed in any case, for BatchNorm and the logged error
            with torch.set_grad_enabled(clean > 0):
                terms.append(clean * cross_entropy(network(x).float(), y))
        if mix:
            points = (attack.one_step(threat) if self.quick else attack)(x, y)
            terms.append((1 - clean) * mix * cross_entropy(network(points).float(), y))
        if mix < 1:
            # The batch is in random order, so its first samples estimate the mean without bias.
            some = slice(math.ceil(len(x) * math.sqrt(1 - mix)) if self.quick else None)
            threat = threat._replace(epsilon=per_sample(sizes, x)[some])
            terms.append((1 - clean) * (1 - mix) * self._worst(network, x[some], y[some], threat))
        return torch.stack(terms).sum()

    def _worst(self, network: nn.Module, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
        """Return the mean cross-entropy of the worst logits that intervals allow in `threat`."""
        with no_autocast(x):
            margins = interval_margins(self._operation_graph(network, x), x, y, threat)
        return pad(-margins, (1, 0)).logsumexp(1).mean()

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
