"""Where this process stands among the copies of a command that train one run together.

The copies are started by hand, by `srun` or by `torchrun`. Lightning's cluster environments read
each launcher's variables.
"""

import os
from dataclasses import dataclass

from rankwise.errors import InputError
from rankwise.settings.trainer import TrainerSettings

BY_HAND = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
"""The variables that a user sets when no launcher does."""


@dataclass
class Placement:
    """This process is copy `index` of `count`, and runs the DDP `ranks`.

    The copies meet at `address` and `port`. Copy 0 leads: it alone locks, writes and prints.
    """

    address: str
    port: int
    index: int
    count: int
    ranks: range


def is_under_torchrun() -> bool:
    """Whether `torchrun` started this process. torch's own test would need torch imported."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def find_placement(trainer: TrainerSettings) -> Placement | None:
    """Read from the environment which copy of a command on several nodes this process is.

    Returns None if it is the only copy. Under `srun` it sets `MASTER_ADDR` and
    `SLURM_NTASKS_PER_NODE` if they are unset. Raises `InputError` if variables are missing, or the
    number of processes does not fit `trainer`.
    """
    if trainer.nodes == 1 and not is_under_torchrun():
        return None
    from pytorch_lightning.plugins import environments

    cluster: environments.ClusterEnvironment
    if is_under_torchrun():
        cluster = environments.TorchElasticEnvironment()
        index, count = cluster.global_rank(), cluster.world_size()
        remedy = "Match trainer.num_nodes to --nnodes, and trainer.devices to --nproc-per-node."
    elif "NODE_RANK" not in os.environ and "SLURM_STEP_NUM_TASKS" in os.environ:  # set by srun
        # Lightning would refuse a plain --ntasks, and a step may lack the job's first node.
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", "1")
        cluster = slurm = environments.SLURMEnvironment(auto_requeue=False)
        hosts = os.environ["SLURM_STEP_NODELIST"]
        os.environ.setdefault("MASTER_ADDR", slurm.resolve_root_node_address(hosts))
        index, count = cluster.global_rank(), cluster.world_size()
        remedy = (
            f"Give srun --nodes={trainer.nodes} --ntasks-per-node=1, or use "
            f"hydra.launcher.nodes={trainer.nodes} in a sweep."
        )
    else:
        _check_variables_set_by_hand(trainer.nodes)
        cluster = environments.LightningEnvironment()
        index, count, remedy = cluster.node_rank(), trainer.nodes, ""
    if count not in (trainer.nodes, trainer.ranks):
        raise InputError(
            f"The launcher's number of processes is {count}, and trainer.num_nodes={trainer.nodes} "
            f"with trainer.devices={trainer.devices} needs one for each node or each device. "
            f"{remedy}"
        )
    share = trainer.ranks // count
    ranks = range(index * share, (index + 1) * share)
    return Placement(cluster.main_address, cluster.main_port, index, count, ranks)


def _check_variables_set_by_hand(nodes: int) -> None:
    """Raise `InputError` if MASTER_ADDR, MASTER_PORT or NODE_RANK is unset or out of range.

    Lightning would replace such values by its defaults.
    """
    if missing := [name for name in BY_HAND if not os.environ.get(name)]:
        raise InputError(
            f"trainer.num_nodes={nodes} needs {', '.join(missing)} in the environment. Run this "
            "command on every node, with node 0's address in MASTER_ADDR, a free port of its in "
            "MASTER_PORT, and NODE_RANK=0, 1 and so on. Or start it with srun or torchrun."
        )
    for name, allowed in (("MASTER_PORT", range(1, 2**16)), ("NODE_RANK", range(nodes))):
        if not (value := os.environ[name]).isdecimal() or int(value) not in allowed:
            raise InputError(f"{name}={value} must be from {allowed[0]} to {allowed[-1]}.")
