"""What keeps a run going when its oracle fails, and what warns when its structure is wrong."""

import warnings

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt.agent.algorithm import allocation
from del_opt.agent.estimation.contradiction import contradiction
from del_opt.agent.estimation.knowledge import Knowledge
from del_opt.agent.oracles.library import Oracle
from del_opt.agent.oracles.protocol import AllocationOracle, Estimate
from del_opt.agent.progress import Progress
from del_opt.constants.routes.base import Route
from del_opt.errors import DelOptWarning, LimitError, SolverError
from del_opt.model.rewards import RewardModel


def guarded_allocation(oracle: AllocationOracle, estimate: Estimate, progress: Progress) -> Floats | None:
    """`allocation`, with the unstructured oracle in place of one that raises or gives bad rates."""
    try:
        return _checked(allocation(oracle, estimate), estimate)
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # a user's oracle may raise anything, and the run is still worth finishing
        return _checked(allocation(fallback(progress, error), estimate), estimate)


def fallback(progress: Progress, error: Exception) -> AllocationOracle:
    """Count a failure, and give the oracle whose rates suffice for any structure."""
    progress.oracle_failures += 1
    if progress.oracle_failures == 1:
        warnings.warn(
            f"The oracle failed at step {progress.t:,} ({type(error).__name__}: {error}). Whenever it does, the "
            "agent takes the unstructured rates, and counts that in `oracle_failures`.",
            DelOptWarning,
            stacklevel=2,
        )
    return Oracle()


def audit(progress: Progress, knowledge: Knowledge, route: Route, available: Bools, reward_model: RewardModel) -> None:
    """Hold the samples against the structure, each time that they have grown by half."""
    if progress.t < progress.next_audit or progress.contradiction:
        return
    progress.next_audit = progress.t + progress.t // 2
    progress.contradiction = contradiction(knowledge, progress.samples, available, reward_model, route.fits_estimates)
    if progress.contradiction:
        warnings.warn(
            f"The samples contradict {knowledge.structure.name} at step {progress.t:,}: "
            f"{progress.contradiction}. An agent that trusts a wrong structure can stop exploring too soon.",
            DelOptWarning,
            stacklevel=2,
        )


def _checked(rates: Floats | None, estimate: Estimate) -> Floats | None:
    if rates is None:
        return None
    rates = np.asarray(rates, dtype=np.float64)
    if rates.shape != estimate.gaps.shape or not (rates >= 0).all():
        raise SolverError(f"rates must be {estimate.gaps.shape} numbers, none of them negative or NaN")
    return rates
