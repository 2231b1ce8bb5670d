"""Whether rates give an information of 1 against every cycle, where moves are known and certain.

A cycle's flow has one mass t on each of its columns, so it is a box of Result 17 with no width. Any t will do.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.boxes import pieces_at
from del_opt.divergences.k_inf import packed
from del_opt.formulations.cycles import Cycles, liftable_cycles
from del_opt.formulations.network import Network


def cycle_flaws(network: Network, rates: Floats, tol: float) -> Iterator[str]:
    laws = network.question.targets.laws
    cycles = liftable_cycles(network)
    if cycles is None or laws.reward_form is None:
        yield "neither the structure's members nor the MDP's cycles can be listed"
        return
    if not (rates > 0).all():
        yield "a proof by cycles needs a positive rate on every pair"
        return
    in_numbers = packed(laws, laws.reward_form)
    level = np.zeros(network.n_nodes)
    gaps = network.gaps - network.errors_under(level)

    def information(cycles: Cycles, log_masses: Floats) -> Floats:
        columns = cycles.columns
        masses = cycles.spread(np.exp(log_masses))[None]
        pairs = network.columns[columns]
        return -cycles.totals(
            pieces_at(in_numbers, network.bias_under(level), pairs, masses, rates[columns], gaps[columns])
        )

    # It is concave in t, and below t times the cycle's gap. Cycles leave the search as soon as they pass.
    low = -np.log(cycles.totals(gaps[cycles.columns]))
    high = low + 40
    trial = low + np.log(2.5)
    for _ in range(60):
        here = information(cycles, trial)
        failing = ~(here >= 1 - tol)
        if not failing.any():
            return
        cycles = cycles.only(failing)
        trial = trial[failing]
        rises = information(cycles, trial + 1e-5) > here[failing]
        low = np.where(rises, trial, low[failing])
        high = np.where(rises, high[failing], trial)
        trial = np.minimum((low + high) / 2, low + 1)
    yield f"against one cycle, the rates are shown to give {here.min():.9g} where 1 is needed"
