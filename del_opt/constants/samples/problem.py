"""The question of T*: an MDP φ, a structure Φ, a discount γ, and φ's one optimal policy π (Result 35).

Values are kept less a constant. So V is π's value in an MDP if, for some number g,

    g + V(x) = r(x, π(x)) + γ p(·|x, π(x))·V   at every state,

and the pair j = (x, a) beats π there if its *advantage* r(j) + γ p(·|j)·V − V(x) − g is positive. The *shares* of j
are the weights, 1 at j and c at π's pairs, under which g and V cancel. Its advantage is then shares·r.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from del_opt._support.arrays import Floats, Ints, repeats_in_groups, totals_by
from del_opt._support.size_limits import require_within
from del_opt.constants.provers.samples import Verdicts
from del_opt.divergences.responses import LawTable
from del_opt.divergences.witness import Witness
from del_opt.errors import InputError, MethodError
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT32, FLOAT64
from del_opt.planning.discounted import discounted_plan
from del_opt.planning.homes import regions_of
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.in_parameters import has_no_cones

_RANGE = (1e-60, 1e60)  # of the gaps, in units of the reward model's scale


class Evaluation(NamedTuple):
    """π in another MDP."""

    advantage: float
    error: float
    """How far rounding may have moved the advantage."""
    change: Floats
    """D: its value there, less its value in φ."""
    shares: Floats


@dataclass(frozen=True, eq=False)
class Identification:
    """Where an array has an entry for each of π's pairs and one more, that is for the lifted pair."""

    question: Question
    """Its plan is that of the MDP which restarts with the chance 1 − γ, whose gaps are the discounted ones."""
    discount: float

    @classmethod
    def checked(cls, mdp: MDP, structure: Structure, discount: float) -> "Identification":
        """`structure` is as solvers must see it. A question that has no T* raises an `InputError`."""
        require_within("sample_entries", mdp.available.size * mdp.n_states)
        require_applies(structure, "exact", mdp.reward_model)
        structure.check(mdp)
        problem = cls(Question(mdp, structure, discounted_plan(mdp, discount)), discount)
        problem._require_one_policy()
        problem._require_known_laws()
        return problem

    @property
    def mdp(self) -> MDP:
        return self.question.mdp

    @property
    def structure(self) -> Structure:
        return self.question.structure

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.question, self.discount)

    def require_communicating(self) -> None:
        regions = regions_of(self.mdp)
        if regions.any():
            inside = np.flatnonzero(regions == 0)
            outside = self.mdp.state_names(np.flatnonzero(regions != 0))
            raise InputError(
                "online sampling needs an MDP in which every state can reach every other, but no action leads from "
                f"{{{self.mdp.state_names(inside)}}} to {{{outside}}}. Use sampling='generative', or let terminal "
                "states restart with restart(mdp, start)."
            )

    # The policy and its value.

    @cached_property
    def played(self) -> Ints:
        """π's pair at each state."""
        return np.arange(self.mdp.n_states) * self.mdp.n_actions + self.question.plan.policy

    @cached_property
    def rivals(self) -> Ints:
        """The other pairs that are available."""
        return np.setdiff1d(np.flatnonzero(self.mdp.available), self.played)

    def with_policy(self, pair: int) -> Ints:
        return np.append(self.played, pair)

    @cached_property
    def rows(self) -> Floats:
        return self.mdp.dense_kernel()

    @cached_property
    def means(self) -> Floats:
        return self.mdp.rewards.ravel()

    @cached_property
    def anchor(self) -> int:
        """The state whose value is taken as 0. It is a typical one, so that a penalty takes no digits from the rest."""
        return int(np.argsort(self.question.plan.heights, kind="stable")[self.mdp.n_states // 2])

    def drifts(self, pairs: Ints, rows: Floats) -> Floats:
        """Each row of this, times values, is V(x) − γ p·V."""
        drifts = -self.discount * rows
        drifts[np.arange(len(pairs)), pairs // self.mdp.n_actions] += 1
        return drifts

    def equations(self, pairs: Ints, rows: Floats) -> Floats:
        """The same for g + V(x) − γ p·V, with g in the place of the anchor's value."""
        equations = self.drifts(pairs, rows)
        equations[:, self.anchor] = 1
        return equations

    @cached_property
    def _inverse(self) -> Floats:
        return linalg.inv(self.equations(self.played, self.rows[self.played]), check_finite=False)

    @cached_property
    def influence(self) -> Floats:
        """How each state's value moves with the reward of each of π's pairs."""
        return self._inverse * (np.arange(self.mdp.n_states) != self.anchor)[:, None]

    @cached_property
    def visits(self) -> Floats:
        """π's discounted share of steps at each state, from a start that is drawn evenly."""
        drifts = self.drifts(self.played, self.rows[self.played])
        visits = np.abs(np.linalg.solve(drifts.T, np.ones(len(drifts))))
        return visits / visits.sum()

    @cached_property
    def _rewards(self) -> Floats:
        """Less a constant, which they may all share."""
        return self.means - self.means[self.played[self.anchor]]

    @cached_property
    def _solution(self) -> Floats:
        rewards = self._rewards[self.played]
        first = self._inverse @ rewards
        return first + self._inverse @ (rewards - self.equations(self.played, self.rows[self.played]) @ first)

    @cached_property
    def values(self) -> Floats:
        """V, less a constant. Nothing rests on its accuracy, since `residuals` has what it misses."""
        return np.where(np.arange(self.mdp.n_states) == self.anchor, 0, self._solution)

    @property
    def full_values(self) -> Floats:
        """V*."""
        gain = self._solution[self.anchor] + self.means[self.played[self.anchor]]
        return self.values + gain / (1 - self.discount)

    @cached_property
    def residuals(self) -> Floats:
        """g + V(x) − r − γ p·V at each pair: about 0 at π's, and about the gap at the others."""
        return self.equations(np.arange(len(self.means)), self.rows) @ self._solution - self._rewards

    @cached_property
    def errors(self) -> Floats:
        """The rounding in each of `residuals`."""
        sizes = np.abs(self.values)
        of_values = np.repeat(sizes, self.mdp.n_actions) + self.rows @ sizes
        of_rewards = np.abs(self._rewards) + abs(self._solution[self.anchor])
        return FLOAT64 * (4 + np.sqrt(np.diff(self.mdp.kernel.indptr))) * (of_values + of_rewards)

    @cached_property
    def shares(self) -> Floats:
        """Those at π's pairs, with a row for every pair."""
        return -self.equations(np.arange(len(self.means)), self.rows) @ self._inverse

    def shares_of(self, pair: int) -> Floats:
        return np.append(self.shares[pair], 1)

    @cached_property
    def gaps(self) -> Floats:
        """V*(x) − Q*(x, a)."""
        return self.residuals + self.shares @ self.residuals[self.played]

    @cached_property
    def gap_errors(self) -> Floats:
        return self.errors + np.abs(self.shares) @ self.errors[self.played]

    # What an alternative may change.

    @cached_property
    def members(self) -> list[MDP] | None:
        return self.structure.members(self.mdp)

    @cached_property
    def has_no_cones(self) -> bool:
        return has_no_cones(self.structure, self.mdp)

    @cached_property
    def has_constraints(self) -> bool:
        """Whether the structure is convex, or a union of convex sets, and does not split."""
        return not (self.structure.splits or self.members is not None or self.has_no_cones)

    @cached_property
    def table(self) -> LawTable:
        held = (np.zeros(self.rows.shape, bool), np.zeros(len(self.means), bool))
        if self.has_constraints:
            held = self.verdicts.held()
        return LawTable.of(self.question.laws, self.mdp.n_states, *held)

    @cached_property
    def classes(self) -> Ints | None:
        return self.question.classes()

    @cached_property
    def law_of(self) -> Ints:
        """For each pair, the first that is tied to it."""
        laws = np.arange(len(self.means))
        if self.classes is not None:
            followers, leaders = repeats_in_groups(self.classes, np.flatnonzero(self.mdp.available))
            laws[followers] = leaders
        return laws

    def law_rates(self, rates: Floats) -> Floats:
        """The rate at which each law is sampled, at its first pair."""
        return totals_by(self.law_of, rates, len(rates))

    @cached_property
    def is_convex(self) -> bool:
        """Whether the shares are the same in every alternative, so that an advantage is linear in the rewards."""
        table = self.table
        least = table.states.min(axis=1, initial=self.mdp.n_states, where=table.is_free)
        return not self.discount or not (table.is_free & (table.states > least[:, None])).any()

    # Confusing MDPs.

    def evaluate(self, pair: int, rows: Floats, means: Floats) -> Evaluation:
        """In the MDP that has these laws at π's pairs and at `pair`."""
        pairs = self.with_policy(pair)
        of_means = means - self.means[pairs]
        moved = rows - self.rows[pairs]
        excesses = of_means + self.discount * (moved @ self.values) - self.residuals[pairs]
        equations = self.equations(pairs, rows)
        if moved.any():
            factors = linalg.lu_factor(equations[:-1], check_finite=False)
            solution = linalg.lu_solve(factors, excesses[:-1], check_finite=False)
            shares = np.append(linalg.lu_solve(factors, -equations[-1], trans=1, check_finite=False), 1)
        else:
            solution = self._inverse @ excesses[:-1]
            shares = self.shares_of(pair)

        of_rows = (np.abs(moved.sum(axis=1)) + 4 * FLOAT64) * (rows @ np.abs(self.values))
        by_pair = self.errors[pairs] + of_rows + 4 * FLOAT64 * (np.abs(of_means) + np.abs(equations) @ np.abs(solution))
        error = np.abs(shares) @ by_pair + 2 * np.abs(shares @ equations) @ np.abs(solution)
        solution[self.anchor] = 0
        return Evaluation(float(shares @ excesses), float(error), solution, shares)

    def evaluate_witness(self, witness: Witness) -> Evaluation:
        pairs = self.with_policy(witness.lifted)
        rows = self.rows[pairs]
        means = self.means[pairs]
        _, places, changed = np.intersect1d(pairs, witness.pairs, return_indices=True)
        rows[places] = witness.rows[changed]
        means[places] = witness.means[changed]
        return self.evaluate(witness.lifted, rows, means)

    def in_member(self, member: MDP) -> "Identification":
        """The same policy in another MDP. Its `gaps` are minus the advantages there."""
        return replace(self, question=replace(self.question, mdp=member))

    def confusing(self, member: MDP) -> Witness | None:
        """A member of a finite structure, if some pair beats π in it by more than rounding and every KL is finite."""
        other = self.in_member(member)
        precision = min(max(member.precision, self.mdp.precision), FLOAT32)
        noise = (other.gap_errors + np.abs(other.shares) @ np.abs(other.means[self.played]) * FLOAT64) / FLOAT64
        advantages = -(other.gaps + 4 * precision * noise)[self.rivals]
        if not (advantages > 0).any():
            return None
        witness = Witness.between(
            int(self.rivals[advantages.argmax()]), (self.rows, self.means), other.rows, other.means
        )
        return witness if np.isfinite(witness.divergences(self.mdp)).all() else None

    # Questions that are refused.

    def _require_one_policy(self) -> None:
        mdp = self.mdp
        rivals = self.rivals
        gaps = self.gaps[rivals]
        is_tie = (self.question.gaps[rivals] == 0) | ~(gaps > 16 * self.gap_errors[rivals])
        if is_tie.any():
            pair = int(rivals[is_tie.argmax()])
            best = int(self.played[pair // mdp.n_actions])
            raise InputError(
                f"{mdp.pair_name(best)} and {mdp.pair_name(pair)} tie for the best action, to within rounding, and "
                "T* needs one optimal policy: the slightest change makes either wrong. Change a reward, or switch "
                "one of them off with mdp.replace(available=...)."
            )
        scale = mdp.reward_model.scale
        if (
            len(gaps)
            and not _RANGE[0] <= gaps.min() / scale <= max(gaps.max(), np.ptp(self.values)) / scale <= _RANGE[1]
        ):
            raise InputError(
                f"the gaps run from {gaps.min():.3g} to {gaps.max():.3g}, and the rewards are {mdp.reward_model}: the "
                "divergences would leave the range of double precision. Check the units of both."
            )

    def _require_known_laws(self) -> None:
        model = self.mdp.reward_model
        if self.members is None and self.question.laws.reward_form is None:
            raise MethodError(f"T* is not available for {model} rewards, which have no `tilt_form`")
        if self.has_constraints:
            model.form_for(f"The cone programme of {self.structure.name}", "Unstructured() gives an upper bound on T*.")
