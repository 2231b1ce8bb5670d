"""What a claim on T* is about: an MDP φ, a structure Φ, a discount γ, and φ's one optimal policy π.

The planner names π, and `has_one_policy` confirms it. A value is kept less a constant, so π's equations are

    g + V(x) − γ p(·|x, π(x))·V = r(x, π(x)),   with the unknown g in the place of V at one state, the *anchor*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from del_opt._support.arrays import Floats, Ints, repeats_in_groups
from del_opt.constants.proofs.constraints import Constraints
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import require
from del_opt.divergences.responses import LawTable
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT64
from del_opt.structures.in_parameters import has_no_cones


class Valuation(NamedTuple):
    """π in one MDP. All but the first two have a row for every pair."""

    values: Floats
    """V. No bound rests on its accuracy, since `residuals` has what it misses."""
    inverse: Floats
    """That of π's equations."""
    residuals: Floats
    """δ = g + V(x) − r − γ p·V, which is about 0 at π's pairs."""
    errors: Floats
    """The rounding in each of those."""
    shares: Floats
    """The weights at π's pairs which, with 1 at this pair, cancel g and V."""
    gaps: Floats
    gap_errors: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    setting: Setting
    """Its plan is the discounted one."""
    discount: float

    @property
    def mdp(self) -> MDP:
        return self.setting.mdp

    @cached_property
    def rows(self) -> Floats:
        return self.mdp.dense_kernel()

    @cached_property
    def played(self) -> Ints:
        """π's pair at each state."""
        return np.arange(self.mdp.n_states) * self.mdp.n_actions + self.setting.plan.policy

    @cached_property
    def rivals(self) -> Ints:
        return np.setdiff1d(np.flatnonzero(self.mdp.available), self.played)

    @cached_property
    def anchor(self) -> int:
        """A state of middling value, so that a penalty takes no digits from the rest."""
        return int(np.argsort(self.setting.plan.heights, kind="stable")[self.mdp.n_states // 2])

    def equations(self, pairs: Ints, rows: Floats) -> Floats:
        """Each row, times the unknowns, is g + V(x) − γ p·V."""
        matrix = (pairs[:, None] // self.mdp.n_actions == np.arange(self.mdp.n_states)) - self.discount * rows
        matrix[:, self.anchor] = 1
        return matrix

    def values_in(self, unknowns: Floats) -> Floats:
        """Along the first axis, with 0 in the place of g."""
        values = unknowns.copy()
        values[self.anchor] = 0
        return values

    def valuation_in(self, mdp: MDP) -> Valuation:
        played = self.played
        rewards = mdp.rewards.ravel() - mdp.rewards.flat[played[self.anchor]]
        equations = self.equations(np.arange(len(rewards)), mdp.dense_kernel())
        inverse = linalg.inv(equations[played], check_finite=False)
        unknowns = inverse @ rewards[played]
        unknowns += inverse @ (rewards[played] - equations[played] @ unknowns)
        values = self.values_in(unknowns)

        residuals = equations @ unknowns - rewards
        sizes = np.abs(rewards) + abs(unknowns[self.anchor]) + np.abs(values).repeat(mdp.n_actions)
        errors = FLOAT64 * (2 + np.sqrt(np.diff(mdp.kernel.indptr)) / 2) * (sizes + mdp.kernel @ np.abs(values))
        shares = -equations @ inverse
        gaps = residuals + shares @ residuals[played]
        return Valuation(values, inverse, residuals, errors, shares, gaps, errors + np.abs(shares) @ errors[played])

    @cached_property
    def phi(self) -> Valuation:
        return self.valuation_in(self.mdp)

    @cached_property
    def least_gaps(self) -> Floats:
        return self.phi.gaps - self.phi.gap_errors

    def has_one_policy(self) -> bool:
        return bool((self.least_gaps[self.rivals] > 0).all())

    # What an alternative may change.

    @cached_property
    def members(self) -> list[MDP] | None:
        return self.setting.structure.members(self.mdp)

    @cached_property
    def constraints(self) -> Constraints | None:
        """Those of a structure that is convex, or a union of convex sets, and does not split."""
        structure = self.setting.structure
        has_none = structure.splits or self.members is not None or has_no_cones(structure, self.mdp)
        return None if has_none else Constraints(self.setting)

    @cached_property
    def laws(self) -> LawTable:
        require(self.setting.laws.reward_form is not None, "its reward model has no `tilt_form`")
        held = (np.zeros(self.rows.shape, bool), np.zeros(len(self.rows), bool))
        if self.constraints is not None:
            held = self.constraints.held_by_kind()
        return LawTable.of(self.setting.laws, self.mdp.n_states, *held)

    @cached_property
    def law_of(self) -> Ints:
        """Tied pairs have one law, which goes by the number of the first."""
        law_of = np.arange(len(self.rows))
        if self.setting.classes is not None:
            followers, leaders = repeats_in_groups(self.setting.classes, np.flatnonzero(self.mdp.available))
            law_of[followers] = leaders
        return law_of

    @cached_property
    def is_convex(self) -> bool:
        """Whether no lift depends on π's value: there is no discount, or no law can move mass between two states."""
        laws = self.laws
        first = laws.states.min(axis=1, initial=self.mdp.n_states, where=laws.is_free)
        last = laws.states.max(axis=1, initial=0, where=laws.is_free)
        return self.discount == 0 or bool((last <= first).all())
