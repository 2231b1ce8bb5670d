"""The numbers behind the parameters of the linear models, which Pyomo and CVXPY share."""

import warnings
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.size_limits import active_limits
from del_opt.errors import DelOptWarning
from del_opt.formulations.pinsker import pinsker_distances
from del_opt.formulations.programme import LinearProgramme


class LipschitzData(NamedTuple):
    """All of F_lip. A new gap or distance can give weight to any pair, and bring back a row that held for free."""

    lifted: Ints
    """The programme's rows, and then those that hold for free."""
    distances: Floats
    """ℓ from each of `lifted` to every pair."""

    @classmethod
    def of(cls, programme: LinearProgramme) -> "LipschitzData":
        question = programme.question
        limits = question.distances()
        assert limits is not None
        lifted = np.concatenate([programme.lifted, np.setdiff1d(question.liftable, programme.lifted)])
        distances = pinsker_distances(limits, lifted)

        # A weight on an optimal pair that is only rounding must not free a row that the programme keeps.
        kept = np.ix_(np.arange(len(programme.lifted)), question.targets.optimal)
        reach = question.gaps[programme.lifted, None] / (question.plan.span + question.mdp.reward_model.unit) / 2
        distances[kept] = np.maximum(distances[kept], reach)
        return cls(lifted, distances)


def reward_unit(programme: LinearProgramme) -> float:
    """The width of the reward range, as an integer if it is one, so that the paper's H + 1 prints as that."""
    unit = programme.question.mdp.reward_model.unit
    return int(unit) if unit.is_integer() and unit < 1e6 else unit


def can_be_symbolic(programme: LinearProgramme, limit: str) -> bool:
    """Whether a model with a symbol for each row and pair stays within this limit. If not, this warns."""
    question = programme.question
    entries = max(len(programme.lifted), len(question.liftable)) * int(question.mdp.available.sum())
    most = active_limits()[limit]
    if entries > most:
        warnings.warn(
            f"This model has {entries:,} terms, as rows times pairs, which is over {most:,.0f}, so it holds numbers in "
            f"place of mutable parameters. To have them, use `with del_opt.limits({limit}=...)`.",
            DelOptWarning,
            stacklevel=5,
        )
    return entries <= most
