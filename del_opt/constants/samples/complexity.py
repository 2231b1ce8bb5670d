"""The sample complexity T* of naming the optimal policy of a discounted MDP.

A learner that names it with a risk of error of at most ρ, on every MDP in Φ, takes on average at least T* kl(ρ, 1 − ρ)
samples, where

    T* = min Σ η   subject to   Σ η(x, a) KL(x, a) ≥ 1 for every ψ in Φ in which φ's optimal policy is not optimal.

A learner that samples along one trajectory can only choose an η that is a flow.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from del_opt._support.arrays import choice, number
from del_opt._support.budget import Budget
from del_opt.constants.claims import SAMPLINGS
from del_opt.constants.engine.search import Options, require_function
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.result import SampleComplexity, result_of
from del_opt.constants.samples.search import instance_of, search_for
from del_opt.episodic.problem import Episodic
from del_opt.errors import InputError, MethodError
from del_opt.formulations.backends import BACKENDS
from del_opt.model.mdp import MDP, require_mdp
from del_opt.planning.discounted import GREATEST_DISCOUNT
from del_opt.structures.base import Structure
from del_opt.structures.known import Unstructured
from del_opt.structures.subclasses import in_full


def sample_complexity(
    mdp: MDP,
    structure: Structure | None = None,
    *,
    discount: float | None = None,
    sampling: str = "generative",
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    progress: bool | None = None,
    constraints: Callable[[Any], Any] | None = None,
) -> "SampleComplexity":
    """How many samples, per log(1 / risk), any learner that knows `structure` needs to name `mdp`'s optimal policy.

    Returns a `SampleComplexity`, with T* between two proved ends and the weights with which to sample.

    Args:
        mdp: an `MDP` with one optimal action at each state.
        structure: `Unstructured()` unless given.
        discount: γ, from 0 to below 1. An MDP with one state needs none.
        sampling: "generative" if the learner may sample any pair at any time, "online" if it follows one trajectory.
        tol: the search stops when upper − lower ≤ tol · lower.
        time_limit: seconds after which it returns the bracket that it has, as it does on Ctrl-C. Where transitions
            are not known, it also replaces the default effort of a few seconds.
        backend, progress, constraints: as in `regret_constant`. Every pair has a `model.rate[state, action]`.

    The first bandit of Garivier and Kaufmann (2016):

    >>> from del_opt.generators import bandit
    >>> t = sample_complexity(bandit([0.5, 0.45, 0.43, 0.4]))
    >>> round(t.value, 2), t.weights.round(3).tolist()
    (989.79, [[0.417, 0.39, 0.136, 0.057]])
    """
    budget = Budget.of_seconds(np.inf if time_limit is None else number(time_limit, "time_limit", least=0))
    options = Options(number(tol, "tol", above=0), choice(backend, "backend", BACKENDS), budget, progress, constraints)
    require_function(constraints)
    is_online = choice(sampling, "sampling", SAMPLINGS) == "online"
    _require_plain(mdp)
    discount = None if discount is None else checked_discount(discount)
    if discount is None and mdp.n_states > 1:
        raise InputError(
            f"an MDP with {mdp.n_states} states needs a discount, such as discount=0.9 (--discount 0.9): T* is about "
            "the optimal policy for the discounted reward. Only a bandit needs none."
        )

    stated = Unstructured() if structure is None else structure
    problem = Identification.checked(mdp, in_full(stated), discount or 0.0)
    if is_online:
        problem.require_communicating()
    options = options._replace(budget=budget.for_size(problem.rows.size // 10))
    outcome = search_for(problem, instance_of(problem, is_online, options), options)
    return result_of(problem, stated, discount, sampling, outcome)


def checked_discount(discount: float) -> float:
    if number(discount, "discount", least=0) > GREATEST_DISCOUNT:
        raise InputError(f"discount must be below 1, by at least {1 - GREATEST_DISCOUNT:.0e}, not {discount!r}")
    return float(discount)


def _require_plain(mdp: Any) -> None:
    if isinstance(mdp, Episodic):
        raise MethodError(
            "T* is not available for an episodic problem. It asks for the best action at every state, where episodes "
            "need it only at the states that optimal play reaches from their start, and their samples come in whole "
            "episodes. For the discounted policy at every state, pass the problem's `.mdp` with a discount."
        )
    require_mdp(mdp)
