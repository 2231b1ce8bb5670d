"""An episodic problem as a learner knows it: its stages and restarts, and none of the laws that are to be learnt."""

from typing import Any

import numpy as np
from scipy import sparse

from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.problem import Episodic
from del_opt.structures.base import Structure
from del_opt.structures.in_parameters import parametric_in
from del_opt.structures.known import Unstructured
from del_opt.structures.known_part import known_part, member_that_agrees, unknown_entries
from del_opt.structures.scope import Scope
from del_opt.structures.subclasses import in_full


class KnownProblem(Episodic):
    """It has the layout of `problem`. Its `mdp` has the entries that `structure` calls known, and placeholders."""

    def __init__(self, problem: Episodic, structure: Structure) -> None:
        structure = in_full(structure)
        unknown = unknown_entries(structure, problem.mdp.available, problem.mdp).intersection(_within_reach(problem))
        mdp = known_part(problem.mdp, structure, unknown)
        parametric = parametric_in(structure)
        if parametric is not None and parametric.affine:  # Its constraints can be written only around a member.
            mdp = member_that_agrees(parametric, mdp, unknown)
        self.__dict__.update(problem._arguments(), mdp=mdp, layout=problem.layout.unpaid(mdp))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KnownProblem):
            return False
        return super().__eq__(other) and np.array_equal(self.layout.reached, other.layout.reached)

    __hash__ = Episodic.__hash__

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"layout": self.layout}


def _within_reach(problem: Episodic) -> Scope:
    """For each pair of the base MDP, the states that can be reached at every stage after one at which it is played."""
    layout = problem.layout
    n_pairs = layout.base_available.size
    of_loop = LoopStructure(problem, Unstructured()).base_scope.shared_within(layout.base_pairs, layout.shows_row)
    anywhere = sparse.csr_array(np.ones((1, len(layout.start)), dtype=bool))
    set_of = np.full(n_pairs, of_loop.sets.shape[0])
    set_of[layout.base_pairs[layout.shows_row]] = of_loop.set_of[layout.shows_row]
    return Scope(sparse.vstack([of_loop.sets, anywhere], format="csr"), set_of, np.ones(n_pairs, dtype=bool))
