"""The checks on an oracle's answers, and on the structure that the agent was given."""

import warnings

import numpy as np

from del_opt._support.arrays import Floats, numeric
from del_opt.agent.algorithm import allocation
from del_opt.agent.estimation.contradiction import RISK, against_constraints, against_givens
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, OracleFailure
from del_opt.agent.progress import Progress
from del_opt.agent.travel.navigator import Navigator
from del_opt.errors import DelOptWarning, InputError
from del_opt.structures.base import Structure


def checked_allocation(oracle: AllocationOracle, estimate: Estimate) -> Floats | None:
    """`allocation`, with a refusal of what are no rates."""
    answer = allocation(oracle, estimate)
    if answer is None:
        return None
    name = f"the rates of {type(oracle).__name__}"
    rates = numeric(answer, name).astype(np.float64)
    if rates.shape != estimate.gaps.shape or not (rates >= 0).all():
        raise InputError(f"{name} must be {estimate.gaps.shape} numbers, none of them negative or NaN")
    return rates


def count_failure(progress: Progress, failure: OracleFailure) -> None:
    progress.oracle_failures += 1
    if progress.oracle_failures == 1:
        warnings.warn(
            f"The oracle's solver failed at step {progress.t:,} ({failure}). Whenever it does, the agent takes the "
            "unstructured rates, which suffice for any structure, and counts that in `oracle_failures`.",
            DelOptWarning,
            stacklevel=2,
        )


def audit(progress: Progress, structure: Structure, navigator: Navigator, seek_member: bool) -> None:
    """Hold the samples against the structure, each time that they have grown by half."""
    if progress.t < progress.next_audit or progress.contradiction:
        return
    progress.next_audit = progress.t + progress.t // 2
    tally = progress.tally
    model = navigator.reward_model
    found = None
    if not all(structure.freedom) or structure.scope(*tally.counts.shape) is not None:
        found = against_givens(navigator.givens, tally, model)
    if found is None and any(fitter.refutes(tally, progress.sights, RISK) for fitter in navigator.fitters):
        found = "no member makes them likely"
    progress.contradiction = found or against_constraints(structure, tally, navigator.available, model, seek_member)
    if progress.contradiction:
        warnings.warn(
            f"The samples contradict {structure.name} at step {progress.t:,}: "
            f"{progress.contradiction}. An agent that trusts a wrong structure can stop exploring too soon.",
            DelOptWarning,
            stacklevel=2,
        )
