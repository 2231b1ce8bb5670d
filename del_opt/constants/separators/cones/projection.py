"""The member of a convex structure that is nearest to an estimate: its maximum-likelihood fit."""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.errors import SolverError
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import NearestProgramme
from del_opt.model.mdp import MDP
from del_opt.solvers import conic
from del_opt.structures.base import Structure


def nearest_member(estimate: MDP, structure: Structure, counts: Floats) -> tuple[Floats, Floats]:
    """The rows (S*A, S) and means (S*A,) of the ψ with the least Σ counts·KL from `estimate`.

    `counts` is flat and positive. Of a union, only the constraints that all its parts share are kept.
    """
    space = Alternatives(estimate, structure, np.zeros(len(counts), dtype=bool), member=False)
    active = [np.zeros(family.count, dtype=bool) for family in space.families]
    space.activate(np.zeros(len(space.origin)), active)
    while True:
        part = space.slice([space.base, *space.lazy_regions(active)], None)
        if not len(part.slack):
            return space.rows, space.means
        programme = NearestProgramme(space, part, None)
        deviation = _solve(programme, counts / counts.mean())
        if not space.activate(deviation, active):
            return space.arrays(deviation)


def _solve(programme: NearestProgramme, weights: Floats) -> Floats:
    """Shorter steps get the cone solver through where its usual ones fail."""
    problem = programme.nearest(weights, 0.0, None)
    for fraction in (0.99, 0.9, 0.7):
        solution = conic.solve(problem, max_step_fraction=fraction)
        deviation = programme.deviation(solution)
        if deviation is not None and solution.residuals.max() <= 1e-6:
            return deviation
    raise SolverError(f"the cone solver found no member of {programme.space.structure.name} near the estimate")
