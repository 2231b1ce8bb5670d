"""What a claim on T* is about: an MDP φ, a structure Φ, a discount γ, and φ's one optimal policy π (Result 35).

Values are kept less a constant. So V is π's value in an MDP if, for some number g,

    g + V(x) = r(x, π(x)) + γ p(·|x, π(x))·V   at every state,

and the pair j = (x, a) beats π there if its *advantage* r(j) + γ p(·|j)·V − V(x) − g is positive. The *shares* of j
are the weights, 1 at j and c at π's pairs, under which g and V cancel. Its advantage is then shares·r.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Floats, Ints, repeats_in_groups, totals_by
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.constraints import Constraints, HalfSpace
from del_opt.constants.proofs.membership import WITNESS_TOL, distance_from_structure
from del_opt.constants.proofs.multipliers import RowMultipliers
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.witnesses import flaw_in_laws
from del_opt.divergences.responses import LawTable
from del_opt.divergences.witness import Witness
from del_opt.errors import InputError, MethodError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Bernoulli
from del_opt.model.validation import FLOAT32, FLOAT64
from del_opt.planning.homes import regions_of
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.factored import factored_in
from del_opt.structures.in_parameters import is_curved, is_in_parameters, parametric_in
from del_opt.structures.membership import reward_units
from del_opt.structures.region import Region

GREATEST_DISCOUNT = 1 - 1e-8  # Nearer to 1, the shares would have too few digits.
_FARTHEST_HELPER = 1e5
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

    setting: Setting
    """Its plan is that of the MDP which restarts with the chance 1 − γ, whose gaps are the discounted ones."""
    discount: float

    @classmethod
    def checked(cls, mdp: MDP, structure: Structure, discount: float) -> "Identification":
        """`structure` is as solvers must see it. A question that has no T* raises an `InputError`."""
        require_within("sample_entries", mdp.available.size * mdp.n_states)
        require_applies(structure, "exact", mdp.reward_model)
        structure.check(mdp)
        problem = cls(Setting(mdp, structure, _discounted_plan(mdp, discount)), discount)
        problem._require_one_policy()
        problem._require_known_laws()
        return problem

    @property
    def mdp(self) -> MDP:
        return self.setting.mdp

    @property
    def structure(self) -> Structure:
        return self.setting.structure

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
        return np.arange(self.mdp.n_states) * self.mdp.n_actions + self.setting.plan.policy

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
        return int(np.argsort(self.setting.plan.heights, kind="stable")[self.mdp.n_states // 2])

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
        """Whether the structure is factored, or a family in θ that no cone programme can state."""
        if factored_in(self.structure) is not None and self.structure.freedom.transitions:
            return True
        model = self.mdp.reward_model
        has_theta = parametric_in(self.structure) is not None or is_in_parameters(self.structure, self.mdp)
        return has_theta and (is_curved(self.structure) or model.is_joint or model.form is None)

    @cached_property
    def constraints(self) -> Constraints | None:
        """Those of a structure that is convex, or a union of convex sets, and does not split."""
        is_plain = self.structure.splits or self.members is not None or self.has_no_cones
        return None if is_plain else Constraints(self.setting)

    def branches(self, pair: int, whole: bool) -> list[Region]:
        assert self.constraints is not None
        return self.constraints.branches(pair, whole)

    def half_space(self, branch: Region, rows: RowMultipliers) -> HalfSpace:
        """Its `price` is not that of the lift, and so cannot show that what is left on a helper is small."""
        assert self.constraints is not None
        return self.constraints.sum_of(branch, rows, _FARTHEST_HELPER)

    @cached_property
    def table(self) -> LawTable:
        held = (np.zeros(self.rows.shape, bool), np.zeros(len(self.means), bool))
        if self.constraints is not None:
            held = self.constraints.held_by_kind()
        return LawTable.of(self.setting.laws, self.mdp.n_states, *held)

    @cached_property
    def law_of(self) -> Ints:
        """For each pair, the first that is tied to it."""
        laws = np.arange(len(self.means))
        if self.setting.classes is not None:
            followers, leaders = repeats_in_groups(self.setting.classes, np.flatnonzero(self.mdp.available))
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

    def flaw_in(self, witness: Witness) -> str:
        """Why ψ proves nothing, or "" if `lifted` strictly beats π in it and it is within `WITNESS_TOL` of Φ."""
        pairs = witness.pairs
        if witness.lifted not in self.rivals:
            return "the pair that it lifts is optimal or unavailable"
        if not np.isin(pairs, np.flatnonzero(self.mdp.available)).all() or len(set(pairs)) < len(pairs):
            return "it changes a pair that is unavailable, or one pair twice"
        if flaw := flaw_in_laws(self.mdp, witness):
            return flaw
        outside = distance_from_structure(self.setting, witness)
        if not outside <= WITNESS_TOL:
            return f"it is outside the structure by {outside:.3g}"

        # Where T* jumps, a ψ that is confusing only by leaving Φ would prove a wrong lower end.
        found = self.evaluate_witness(witness)
        unit = reward_units(self.mdp, self.means)[witness.lifted] + np.ptp(self.values)
        if not found.advantage > found.error + 5 * unit * np.abs(found.shares).sum() * outside:
            return "the policy is still optimal in it"
        return ""

    def in_member(self, member: MDP) -> "Identification":
        """The same policy in another MDP. Its `gaps` are minus the advantages there."""
        return replace(self, setting=replace(self.setting, mdp=member))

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
        is_tie = (self.setting.gaps[rivals] == 0) | ~(gaps > 16 * self.gap_errors[rivals])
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
        if self.members is None and self.setting.laws.reward_form is None:
            raise MethodError(f"T* is not available for {model} rewards, which have no `tilt_form`")
        if self.constraints is not None:
            model.form_for(f"The cone programme of {self.structure.name}", "Unstructured() gives an upper bound on T*.")


def _discounted_plan(mdp: MDP, discount: float) -> Plan:
    model = mdp.reward_model
    pairs = np.flatnonzero(mdp.available)
    restarts = sparse.csr_array((np.full(len(pairs), 1 - discount), (pairs, 0 * pairs)), shape=mdp.kernel.shape)
    restarting = MDP(
        discount * mdp.kernel + restarts,
        mdp.rewards,
        reward_model=Bernoulli(model.low, model.high) if model.is_joint else model,
        precision=mdp.precision,
    )
    solved = plan(restarting)
    # A coarse precision may explain a tie. It may not hide a pair's room to beat the policy.
    return replace(solved, roundings=solved.roundings * min(1, FLOAT32 / mdp.precision))
