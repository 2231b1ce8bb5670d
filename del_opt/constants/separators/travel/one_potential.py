"""Upper bounds from one potential: rates that cover every single lift under it, completed to a flow."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.potentials import central
from del_opt.constants.engine.relaxation import solve_relaxation
from del_opt.errors import SolverError
from del_opt.formulations.closed_form import closed_form_programme
from del_opt.formulations.network import Network
from del_opt.structures.known import Unstructured

_REACHES = (1.0, 1 / 4, 1 / 16, 4.0)  # times the scale of the rewards
_SWEEPS = 60


def single_lift_rows(network: Network, potential: Floats) -> sparse.csr_array:
    """The closed form's rows under the potential. They hold for any structure with the same known parts and ties."""
    return closed_form_programme(network.question_under(potential)).weights


def best_potential(instance: Instance) -> Floats:
    """Of a few central potentials, the one that gives the least upper end with no structure.

    It depends on the MDP alone, so that the relaxations of all structures keep their order.
    """
    flows = instance.flows
    network = flows.network
    unconstrained = replace(instance, constraints=None)
    plain = replace(network, question=replace(network.question, structure=Unstructured()))
    best = flows.interior
    least = np.inf
    for reach in _REACHES:
        potential = central(network, flows.interior, reach * network.question.mdp.reward_scale)
        try:
            rates, _ = solve_relaxation(unconstrained, single_lift_rows(plain, potential))
        except SolverError:
            continue
        if network.gaps @ rates < least * (1 - 1e-4):
            best = potential
            least = float(network.gaps @ rates)
    return best


def cheap_cover(flows: Flows, rows: sparse.csr_array) -> Floats:
    """A flow that meets the rows with no LP: a column that stays at its node pays for itself, the rest use the base."""
    stays = flows.network.leaving == 0
    own = rows @ sparse.diags_array(stays / flows.prices)
    rates = np.zeros(len(stays))
    if own.nnz:
        yields = own.max(axis=1).toarray()
        columns = own.argmax(axis=1)[yields > 0]
        np.maximum.at(rates, columns, (1 + 1e-13) / (yields[yields > 0] * flows.prices[columns]))
    short = rows @ rates < 1
    moving_base = flows.base * ~stays
    return rates + moving_base / (rows[short] @ moving_base).min(initial=np.inf)


def positive_centre(master: MasterLP) -> Floats:
    """A positive flow like that of the warm start or of the upper bound, which costs about the lower bound."""
    flows = master.instance.flows
    upper = master.incumbent
    guess = flows.near(master.instance.warm_start.recall("flow", len(upper.rates)))
    rates = upper.rates if guess is None else guess
    centre = rates / (flows.prices @ rates) + 1e-3 * flows.base / (flows.prices @ flows.base)
    return centre * (master.value or 1e-3 * upper.value)


def gainless_potential(network: Network, among: Bools, budget: Budget) -> Floats | None:
    """A potential under which none of these columns can pass its target, however it changes; None if none is found.

    No policy that plays only those can then gain more than g.
    """
    level = -network.question.plan.heights[network.first_states]  # With one state a home, w is then constant.
    if network.cannot_pass(level)[among].all():
        return level
    # Value iteration on the most optimistic MDP, first with some slack so that it ends.
    for slack in (1e-4 * network.question.mdp.reward_scale, 0.0):
        potential = np.zeros(network.n_nodes)
        for _ in range(_SWEEPS + 2 * min(network.n_nodes, 400)):
            check_time()
            budget.spend(100 + 0.02 * network.question.mdp.kernel.nnz)
            if network.cannot_pass(potential)[among].all():
                return potential
            rises = np.zeros(network.n_nodes)
            np.maximum.at(rises, network.source[among], network.rooms_under(potential)[among])
            if not np.isfinite(rises).all():
                return None
            potential += np.where(rises > 0, rises + slack, 0)
    return None
