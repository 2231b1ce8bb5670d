"""Whether a given MDP ψ is confusing: it is in Φ, every KL is finite, and some pair beats π in it."""

import numpy as np
from scipy import linalg

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.membership import WITNESS_TOL, distance_from_structure
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.witnesses import flaw_in_laws
from del_opt.divergences.laws import pair_divergences
from del_opt.divergences.witness import Witness
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT32, FLOAT64
from del_opt.structures.membership import reward_units


def witness_flaw(problem: Problem, witness: Witness) -> str:
    """Why ψ proves nothing, or "" if `lifted` strictly beats π in it and it is within `WITNESS_TOL` of Φ."""
    mdp = problem.mdp
    pairs = witness.pairs
    if witness.lifted not in problem.rivals:
        return "the pair that it lifts is optimal or unavailable"
    if not np.isin(pairs, np.flatnonzero(mdp.available)).all() or len(set(pairs)) < len(pairs):
        return "it changes a pair that is unavailable, or one pair twice"
    if flaw := flaw_in_laws(mdp, witness):
        return flaw
    outside = distance_from_structure(problem.setting, witness)
    if not outside <= WITNESS_TOL:
        return f"it is outside the structure by {outside:.3g}"

    # Where T* jumps, a ψ that is confusing only by leaving Φ would prove a wrong lower end.
    advantage, shares = _least_advantage(problem, witness)
    unit = reward_units(mdp, mdp.rewards.ravel())[witness.lifted] + np.ptp(problem.phi.values)
    return "" if advantage > 5 * unit * outside * np.abs(shares).sum() else "the policy is still optimal in it"


def _least_advantage(problem: Problem, witness: Witness) -> tuple[float, Floats]:
    """That of `lifted` less its rounding, and the shares in ψ. Changes from φ keep their digits."""
    phi = problem.phi
    pairs = np.append(problem.played, witness.lifted)
    _, places, listed = np.intersect1d(pairs, witness.pairs, return_indices=True)
    rows = problem.rows[pairs]
    moves = np.zeros(rows.shape)
    moves[places] = witness.rows[listed] - rows[places]
    rises = np.zeros(len(pairs))
    rises[places] = witness.means[listed] - problem.mdp.rewards.flat[pairs[places]]
    rows += moves

    # With the advantages under V as its rewards, π has the value D.
    excesses = rises + problem.discount * (moves @ phi.values) - phi.residuals[pairs]
    equations = problem.equations(pairs, rows)
    inverse = linalg.inv(equations[:-1], check_finite=False) if moves[:-1].any() else phi.inverse
    change = inverse @ excesses[:-1]
    shares = np.append(-equations[-1] @ inverse, 1)

    of_moves = (np.abs(moves.sum(axis=1)) + 2 * FLOAT64) * (rows @ np.abs(phi.values))
    errors = phi.errors[pairs] + of_moves + 2 * FLOAT64 * np.abs(rises)
    not_cancelled = np.abs(shares @ equations) + 2 * FLOAT64 * np.abs(shares) @ np.abs(equations)
    return float(shares @ excesses - np.abs(shares) @ errors - not_cancelled @ np.abs(change)), shares


def information_against(problem: Problem, member: MDP, rates: Floats) -> float:
    """Σ η KL for a member of a finite structure; inf if no pair beats π there by more than the data's precision."""
    mdp = problem.mdp
    there = problem.valuation_in(member)
    means = member.rewards.ravel()
    precision = min(max(member.precision, mdp.precision), FLOAT32)
    sizes = 2 * there.gap_errors / FLOAT64 + np.abs(there.shares) @ np.abs(means[problem.played])
    if (there.gaps >= -4 * precision * sizes)[problem.rivals].all():
        return np.inf
    divergences = pair_divergences(mdp.reward_model, problem.rows, mdp.rewards.ravel(), member.dense_kernel(), means)
    return np.inf if np.isinf(divergences).any() else float(rates @ divergences)
