"""A network of computers that fail, and make their neighbours fail."""

from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, Ints, choice, integer, number
from del_opt._support.size_limits import require_within
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Bernoulli
from del_opt.structures.base import Structure
from del_opt.structures.factored import Factored
from del_opt.structures.known import KnownRewards
from del_opt.structures.products import products


def sysadmin(
    n: int = 4,
    topology: str = "ring",
    *,
    failure: float = 0.1,
    contagion: float = 0.2,
    recovery: float = 0.1,
    reboot: float = 0.95,
    cost: float = 0.0,
) -> MDP:
    """SysAdmin: `n` machines that are each down or up. In a step one may "reboot 0", "reboot 1", ... or "wait".

    A state such as "UDU" lists the machines. Each has one parent: in a "ring" the machine before it, and in a "star"
    machine 0, which is its own. A machine that is rebooted is up next with the chance `reboot`, and another that is
    down with the chance `recovery`. One that is up goes down by itself with the chance `failure`, and if its parent is
    down, also with the chance `contagion`. Each machine that is up earns 1, and machine 0 earns 2. A reboot costs
    `cost`. Rewards are divided by n + 1, and are Bernoulli.

    The model is that of Guestrin, Koller and Parr ("Max-norm projections for factored MDPs", 2001). The numbers are
    ours.
    """
    rows, chances = _checked(n, topology, failure, contagion, recovery, reboot, cost)
    ups = chances[rows].reshape(-1, n)
    is_up = _states(n)
    earned = is_up.sum(axis=1) + is_up[:, 0]
    return MDP(
        products(np.stack([1 - ups, ups], axis=-1), (2,) * n).reshape(2**n, n + 1, 2**n),
        (earned[:, None] - cost * (np.arange(n + 1) < n)) / (n + 1),
        reward_model=Bernoulli(0 - cost / (n + 1), 1),
        state_labels=["".join("DU"[each] for each in state) for state in is_up.tolist()],
        action_labels=[*(f"reboot {machine}" for machine in range(n)), "wait"],
    )


def sysadmin_structures(
    n: int = 4,
    topology: str = "ring",
    *,
    failure: float = 0.1,
    contagion: float = 0.2,
    recovery: float = 0.1,
    reboot: float = 0.95,
    cost: float = 0.0,
) -> dict[str, Structure]:
    """What a learner may know of `sysadmin` with the same arguments. Each is a `Factored` & `KnownRewards()`.

    "separate tables": a machine's next value depends only on its own, its parent's, and whether it is rebooted.
    "shared table": all machines also have the same table.
    """
    rows, chances = _checked(n, topology, failure, contagion, recovery, reboot, cost)
    labels = {"separate tables": rows + len(chances) * np.arange(n), "shared table": rows}
    return {name: Factored([2] * n, each) & KnownRewards() for name, each in labels.items()}


def _checked(
    n: Any, topology: Any, failure: Any, contagion: Any, recovery: Any, reboot: Any, cost: Any
) -> tuple[Ints, Floats]:
    """The row of each machine at each pair, 4·(rebooted) + 2·(up) + (parent up); and each row's chance of up."""
    n = integer(n, "n", least=2)
    require_within("dense_entries", 4 ** min(n, 64) * (n + 1))
    choice(topology, "topology", ("ring", "star"))
    for name, chance in {"failure": failure, "contagion": contagion, "recovery": recovery, "reboot": reboot}.items():
        number(chance, name, least=0, most=1)
    number(cost, "cost", least=0)
    is_up = _states(n)
    parents = np.arange(n) - 1 if topology == "ring" else np.zeros(n, int)
    rows = 4 * np.eye(n + 1, n, dtype=int) + (2 * is_up + is_up[:, parents])[:, None]
    return rows, np.array([recovery, recovery, (1 - failure) * (1 - contagion), 1 - failure, *[reboot] * 4], float)


def _states(n: int) -> Ints:
    return np.arange(2**n)[:, None] >> np.arange(n)[::-1] & 1
