"""Costs as rewards. A reward model is declared for the numbers in the table, so its range is that of the costs."""

from dataclasses import replace
from typing import Any

import numpy as np

from del_opt.errors import InputError
from del_opt.files.columns import Wanted
from del_opt.files.tables import Table
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.validation import precision_of, rewards_in_range

COST_NOTE = "The table holds costs, which are minimised: each reward is minus a cost, and so is the gain."


def model_of_negated(costs: np.ndarray, declared: RewardModel | None) -> RewardModel:
    """The reward model of minus these costs, which must be within the declared range."""
    model: Any = checked_reward_model(declared)
    if model.form is not None and model.form.sigma:
        return model
    if model.form is None:
        raise InputError(
            f"costs are read as negative rewards, which {model} cannot hold; "
            "use Bernoulli(low, high) or Joint(low, high) on the range of the costs, or Gaussian(sigma)"
        )
    if costs.size:
        _require_in_range(costs, model)
    return replace(model, low=0 - model.high, high=0 - model.low)


def _require_in_range(costs: np.ndarray, model: RewardModel) -> None:
    try:
        rewards_in_range(costs.astype(np.float64), model, precision_of(costs), str)
    except InputError:
        lowest = float(costs.min())
        highest = float(costs.max())
        raise InputError(
            f"the costs run from {lowest:.10g} to {highest:.10g}, outside the range [{model.low:g}, {model.high:g}]. "
            "For a table of costs, the range is that of the costs, and not of their negatives. "
            + model.range_remedy(min(lowest, model.low), max(highest, model.high))
        ) from None


def require_clear_sign(table: Table, wanted: Wanted, values: np.ndarray) -> None:
    """A column `cost` that the user calls the reward, and that is never positive, may have been negated already."""
    is_called_reward = table.objective == "cost" and wanted.chosen.get("reward") is not None
    if is_called_reward and wanted.chosen.get("cost") is None and (values < 0).any() and not (values > 0).any():
        heading = table.headings["cost"]
        raise InputError(
            f"the column {heading!r} is given as the reward and is never positive, so it may hold minus the costs. "
            f"To maximise it, rename it to 'reward'; to minimise it, pass columns={{'cost': {heading!r}}}"
        )
