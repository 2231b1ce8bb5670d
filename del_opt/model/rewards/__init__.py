"""Reward models: the family of laws in which a learner must tell one reward from another.

The model is part of the question. The same means give different constants under different models.
"""

from dataclasses import astuple, fields
from typing import Any

from del_opt.errors import InputError
from del_opt.model.rewards.base import RewardModel
from del_opt.model.rewards.bounded import Bernoulli, Joint
from del_opt.model.rewards.gaussian import Gaussian
from del_opt.model.rewards.poisson import Poisson

# By their names in files and on the command line.
REWARD_MODELS: dict[str, type] = {
    "bernoulli": Bernoulli,
    "joint": Joint,
    "gaussian": Gaussian,
    "poisson": Poisson,
}


def checked_reward_model(model: Any) -> RewardModel:
    """`model`, or `Bernoulli()` in place of None."""
    if model is None:
        return Bernoulli()
    if not isinstance(model, RewardModel):
        calls = [f"{kind.__name__}(...)" for kind in REWARD_MODELS.values()]
        raise InputError(f"reward_model must be {_one_of(calls)}, not {model!r}")
    return model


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
        raise InputError(f"a reward model is {_patterns()}, not {text!r}")
    return kind(*numbers)


def reward_model_text(model: Any) -> str:
    """The text from which `reward_model_from` gives `model` again."""
    return _spelled(stored_name(model), [repr(number) for number in astuple(model)])


def stored_name(model: RewardModel) -> str:
    for name, kind in REWARD_MODELS.items():
        if isinstance(model, kind):
            return name
    raise InputError(f"the reward model {model} cannot be written in a file, since it is code; keep it in a script")


def _patterns() -> str:
    patterns = [_spelled(name, [field.name.upper() for field in fields(kind)]) for name, kind in REWARD_MODELS.items()]
    return _one_of(patterns)


def _spelled(name: str, arguments: list[str]) -> str:
    return f"{name}:{','.join(arguments)}" if arguments else name


def _one_of(options: list[str]) -> str:
    return f"{', '.join(options[:-1])} or {options[-1]}"
