"""Whether rates give an information of 1 against every cycle, where moves are known and certain (after Result 16).

A confusing policy then goes round one simple cycle C of the nodes. For any t ≥ 0, the information against C is at least

    t Σ_C δ − Σ over i in C of max_u (t u − η(i) KL(r(i), r(i) + u)).

That is a box of Result 17 with no width. It is concave in t, so a bisection finds a t that will do.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt.constants.proofs.boxes import pieces_at
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.shapes import require
from del_opt.divergences.k_inf import packed

_MOST_STEPS = 1_000_000  # of all cycles together


def cycle_flaws(network: Network, rates: Floats, tol: float) -> Iterator[str]:
    laws = network.setting.laws
    exits = network.exits
    is_certain = (np.diff(exits.indptr) <= 1).all() and (exits.data == 1).all()
    if not is_certain or laws.moving_rows()[network.columns].any() or laws.reward_form is None:
        yield "neither the structure's members nor the MDP's cycles can be listed"
        return
    if not (rates > 0).all():
        yield "a proof by cycles needs a positive rate on every pair"
        return
    in_numbers = packed(laws, laws.reward_form)
    level = np.zeros(network.n_nodes)
    gaps = network.least_gaps_under(level)
    columns, cycles = _simple_cycles(network)
    rooms = network.rooms_under(level) - network.setting.rounding.of_values[network.columns]
    is_open = totals_by(cycles, rooms[columns]) > 0

    def information(log_masses: Floats) -> Floats:
        """Against each cycle that is still open."""
        own = columns[is_open[cycles]]
        owners = cycles[is_open[cycles]]
        masses = np.exp(log_masses)[None, owners].copy()
        pieces = pieces_at(in_numbers, network.bias_under(level), network.columns[own], masses, rates[own], gaps[own])
        return -totals_by(owners, pieces, len(is_open))

    low = -np.log(totals_by(cycles, gaps[columns]))  # The information is below t times the cycle's gap.
    high = low + 40
    trial = low + np.log(2.5)
    for _ in range(60):
        here = information(trial)
        is_open &= ~(here >= 1 - tol)
        if not is_open.any():
            return
        step = np.minimum(1e-5, (high - low) / 16)  # The best t may be at a kink: the pole of a count of mean 0.
        rises = information(trial + step) > here
        low = np.where(rises, trial, low)
        high = np.where(rises, high, trial + step)
        trial = np.minimum((low + high) / 2, low + 1)
    yield f"against one cycle, the rates are shown to give {here[is_open].min():.9g} where 1 is needed"


def _simple_cycles(network: Network) -> tuple[Ints, Ints]:
    """The columns of each cycle in turn, and beside each the number of its cycle."""
    import networkx as nx

    heads = network.source.copy()
    heads[np.diff(network.exits.indptr) > 0] = network.exits.indices
    parallel = defaultdict(list)
    for column, edge in enumerate(zip(network.source.tolist(), heads.tolist(), strict=True)):
        parallel[edge].append(column)
    columns: list[int] = []
    lengths = []
    for nodes in nx.simple_cycles(nx.DiGraph(list(parallel))):
        for cycle in product(*(parallel[edge] for edge in nx.utils.pairwise(nodes, cyclic=True))):
            columns += cycle
            lengths.append(len(cycle))
            require(len(columns) <= _MOST_STEPS, "the MDP has too many cycles to list")
    return np.array(columns, dtype=np.int64), np.arange(len(lengths)).repeat(lengths)
