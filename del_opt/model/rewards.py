"""Reward models: the family of laws in which a learner must tell one reward from another.

The model is part of the question. The same means give different constants under different models.
"""

from dataclasses import dataclass, fields

import numpy as np

from del_opt._support.arrays import number
from del_opt.errors import InputError


@dataclass(frozen=True)
class _Bounded:
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", number(self.low, "low"))
        object.__setattr__(self, "high", number(self.high, "high", above=self.low))

    @property
    def unit(self) -> float:
        """The reward that counts as 1 in the paper's formulas and in Lipschitz constants."""
        return self.high - self.low

    @property
    def scale(self) -> float:
        """A difference of means that a few samples can tell. It follows the user's unit under every model."""
        return self.unit

    def __str__(self) -> str:
        return f"{type(self).__name__} on [{self.low:g}, {self.high:g}]"


@dataclass(frozen=True)
class Bernoulli(_Bounded):
    """Each reward is `low` or `high`, independently of the next state."""


@dataclass(frozen=True)
class Joint(_Bounded):
    """Each pair has a finite law of (reward, next state), set against any law with rewards in the range.

    Rewards given by pair or by transition are then deterministic; `MDP.from_outcomes` takes any finite law.
    """


@dataclass(frozen=True)
class Gaussian:
    """Each reward is normal with the known standard deviation `sigma`, independently of the next state."""

    sigma: float = 1.0

    low = -np.inf
    high = np.inf
    unit = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", number(self.sigma, "sigma", above=0))

    @property
    def scale(self) -> float:
        return self.sigma

    def __str__(self) -> str:
        return f"Gaussian with sigma {self.sigma:g}"


RewardModel = Bernoulli | Gaussian | Joint
REWARD_MODELS: dict[str, type] = {"bernoulli": Bernoulli, "gaussian": Gaussian, "joint": Joint}


def reward_model_from(text: str) -> RewardModel:
    """The model that a short text names, as in a CSV table or on the command line.

    >>> reward_model_from("bernoulli:-1,5")
    Bernoulli(low=-1.0, high=5.0)
    """
    name, _, listed = text.partition(":")
    try:
        kind = REWARD_MODELS[name.strip().lower()]
        numbers = [float(part) for part in listed.split(",")] if listed else []
    except (KeyError, ValueError):
        kind = None
    if kind is None or len(numbers) not in (0, len(fields(kind))):
        raise InputError(f"a reward model is bernoulli:LOW,HIGH, joint:LOW,HIGH or gaussian:SIGMA, not {text!r}")
    return kind(*numbers)
