"""The exact constant of a finite structure: one LP row for each member that is confusing."""

import numpy as np

from del_opt.constants.bracket import Bracket, master_programme
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness
from del_opt.model.mdp import MDP


def confusing_members(question: Question, members: list[MDP]) -> list[Witness]:
    mdp = question.mdp
    lifted = question.liftable
    tolerances = question.rooms.tolerances
    old_rows = mdp.dense_kernel()
    old_means = mdp.rewards.ravel()
    optimal = question.gaps == 0
    steps = question.plan.heights - question.plan.heights[lifted // mdp.n_actions, None]
    found = []
    for member in members if len(lifted) else []:
        rows = member.dense_kernel()
        means = member.rewards.flatten()
        rounding = 16 * max(mdp.precision, member.precision)
        same_rows = np.allclose(rows[optimal], old_rows[optimal], rtol=rounding, atol=0)
        if not (same_rows and np.allclose(means[optimal], old_means[optimal], rounding, rounding * mdp.reward_scale)):
            continue
        rows[optimal] = old_rows[optimal]
        means[optimal] = old_means[optimal]
        # From the member's own numbers, since a difference from a penalty would keep none of their digits.
        excess = means[lifted] - question.plan.gain + (rows[lifted] * steps).sum(axis=1) - tolerances[lifted]
        witness = Witness.between(int(lifted[excess.argmax()]), (old_rows, old_means), rows, means)
        if excess.max() > 0 and np.isfinite(witness.divergences(mdp)).all():
            found.append(witness)
    return found


def finite_bracket(question: Question, members: list[MDP], backend: str) -> Bracket:
    cuts = confusing_members(question, members)
    rows = [cut.information(question) for cut in cuts]
    return Bracket.of(master_programme(question, cuts, rows), backend, tuple(cuts))
