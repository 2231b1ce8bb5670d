"""A confusing MDP as a step in θ, which is written out only if someone asks for it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP
from del_opt.divergences.witness import Witness
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network

SPARED_STEPS = 60
"""Slack ones that a local search keeps as its starts."""


class Step(NamedTuple):
    directions: Directions
    step: Floats
    row: Floats
    """Its KL at each of the LP's columns."""
    lifted: int
    network: Network | None = None
    loop: Ints | None = None
    """Where the learner must travel, the columns of a closed class that gains more than g."""

    def witness(self, lifted: int) -> Witness:
        if self.network is None or self.loop is None:
            return self.directions.witness(self.step, lifted)
        policy = np.full(self.network.n_nodes, -1)
        policy[self.network.source[self.loop]] = self.loop
        return self.directions.witness(self.step, lifted, self.network.actions_of(policy))


def cuts_of(instance: Instance, steps: Iterable[Step | None]) -> Cuts:
    found = [step for step in steps if step is not None]
    return Cuts.of(instance, found, [step.row for step in found])


def nearest_of_each_loop(master: MasterLP, rates: Floats, count: int) -> list[Step]:
    """Among the master's cuts that are not far from binding, those against which the rates give the least."""
    by_loop: dict[bytes, Step] = {}
    for step in sorted(master.cuts.models, key=lambda step: step.row @ rates):
        if step.row @ master.rates < 3:
            by_loop.setdefault(step.loop.tobytes(), step)
    return list(by_loop.values())[:count]
