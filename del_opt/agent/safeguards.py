"""The checks on an oracle's answers, and on the structure that the agent was given."""

import warnings

import numpy as np

from del_opt._support.arrays import Floats, numeric
from del_opt.agent.algorithm import solved_rates
from del_opt.agent.knowledge.contradiction import RISK, against_constraints, against_known_entries
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate, OracleFailure
from del_opt.agent.progress import Progress
from del_opt.agent.travel.planner import OptimisticPlanner
from del_opt.errors import DelOptWarning, InputError


def checked_rates(oracle: AllocationOracle, estimate: Estimate) -> Floats | None:
    """`solved_rates`, which must be an array of the right shape with no negative entry."""
    answer = solved_rates(oracle, estimate)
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


def check_structure(progress: Progress, knowledge: Knowledge, planner: OptimisticPlanner, seek_member: bool) -> None:
    """Test the structure against the samples, each time that they have grown by half."""
    if progress.t < progress.next_audit or progress.contradiction:
        return
    progress.next_audit = progress.t + progress.t // 2
    stats = progress.stats
    model = planner.reward_model
    found = against_known_entries(knowledge, planner.known, stats, model)
    if found is None and any(fitter.refutes(stats, progress.observations, RISK) for fitter in planner.fitters):
        found = "no member makes them likely"
    if found is None and planner.tables is not None:
        found = planner.tables.contradiction(stats, RISK)
    progress.contradiction = found or against_constraints(knowledge, stats, planner.available, model, seek_member)
    if progress.contradiction:
        warnings.warn(
            f"The samples contradict {knowledge.name} at step {progress.t:,}: "
            f"{progress.contradiction}. An agent that trusts a wrong structure can stop exploring too soon.",
            DelOptWarning,
            stacklevel=2,
        )
