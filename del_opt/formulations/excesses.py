"""By how much a witness's lifted pair passes its target: r_ψ + p_ψ·h − g − h(x)."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.divergences.held_rows import Entries, dense_rows, mean_steps
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import WitnessTable
from del_opt.formulations.question import Question


def excess(question: Question, witness: Witness) -> float:
    mdp = question.mdp
    heights = question.plan.heights
    steps = heights - heights[witness.lifted // mdp.n_actions]
    own = witness.pairs == witness.lifted
    row = witness.sparse_rows[own].toarray() if isinstance(witness._held, Entries) else witness.rows[own]
    if own.any() and question.rounding.penalised[witness.lifted]:  # A difference from φ would have no digits.
        return float((witness.means[own] - question.plan.gain + row @ steps).sum())
    of_reward = witness.means[own] - mdp.rewards.flat[witness.lifted]
    of_row = (row - dense_rows(mdp.kernel, np.array([witness.lifted]))) @ steps
    return float((of_reward + of_row).sum() - question.gaps[witness.lifted])


def excesses(question: Question, table: WitnessTable) -> Floats:
    """`excess` of each."""
    mdp = question.mdp
    heights = question.plan.heights
    pairs = table.pairs
    states = pairs // mdp.n_actions
    lifts = table.means - mdp.rewards.ravel()[pairs] + mean_steps(table.rows - mdp.kernel[pairs], heights, states)
    outright = table.means - question.plan.gain + mean_steps(table.rows, heights, states)
    by_law = np.where(question.rounding.penalised[pairs], outright, lifts - question.gaps[pairs])
    own = pairs == table.lifted[table.owners]
    excesses = -question.gaps[table.lifted]
    excesses[table.owners[own]] = by_law[own]
    return excesses
