"""What the search for T* may ask the checker: verdicts on finished witnesses and proofs, and what it will grant."""

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt.constants.proofs.check import DEFAULT_TOL, listed_flaws
from del_opt.constants.proofs.constraints import HalfSpace
from del_opt.constants.proofs.membership import WITNESS_TOL, distance_from_structure
from del_opt.constants.proofs.multipliers import RowMultipliers
from del_opt.constants.proofs.samples.check import information_flaws
from del_opt.constants.proofs.samples.confusing import witness_flaw
from del_opt.constants.proofs.samples.forms import InformationProof
from del_opt.constants.proofs.samples.lagrangian import half_space_of, is_out_of_reach
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.proofs.witnesses import flaw_in_laws
from del_opt.divergences.witness import Witness
from del_opt.formulations.question import Question


class Verdicts:
    def __init__(self, question: Question, discount: float) -> None:
        self._problem = Problem(Setting(question.mdp, question.structure, question.plan), discount)

    def flaw_in(self, witness: Witness) -> str:
        """Why it proves nothing, or ""."""
        return witness_flaw(self._problem, witness)

    def flaw_in_laws(self, witness: Witness) -> str:
        return flaw_in_laws(self._problem.mdp, witness)

    def is_in_structure(self, witness: Witness) -> bool:
        return distance_from_structure(self._problem.setting, witness) <= WITNESS_TOL

    def accepts(self, rates: Floats, proof: InformationProof) -> bool:
        return not listed_flaws(information_flaws(self._problem, rates, proof, DEFAULT_TOL / 10))

    def held(self) -> tuple[Bools, Bools]:
        """The chances and the means that it grants to be held still by the structure's constraints."""
        assert self._problem.constraints is not None
        return self._problem.constraints.held_by_kind()

    def half_space(self, rows: RowMultipliers, whole_branches: bool) -> HalfSpace | None:
        """The one that it grants to hold the branch, given these multipliers; None if it refuses them."""
        problem = self._problem
        assert problem.constraints is not None
        try:
            space = half_space_of(problem, problem.constraints.branches(rows.pair, whole_branches)[rows.branch], rows)
        except Damaged:
            return None
        return space if np.isfinite(space.row_slopes).all() and np.isfinite(space.mean_slopes).all() else None

    @np.errstate(all="ignore")
    def is_out_of_reach(self, price: float, space: HalfSpace) -> bool:
        """In a convex problem, whether it grants that the half-space has no MDP in which its pair beats the policy."""
        return is_out_of_reach(self._problem, space.pair, price, space)
