"""DEL's parameters, and its named departures from Algorithm S1."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, choice, number
from del_opt.agent.algorithm import log
from del_opt.errors import InputError


@dataclass(frozen=True)
class Settings:
    """DEL's options. The defaults are Algorithm S1 as printed, but for `growth`. Each is a keyword of `DEL`.

    Attributes:
        gamma: γ, the margin on the threshold.
        zeta: ζ_t: a number, a function of t, or "printed" for 1 / (1 + log log t). Gaps up to it count as ties.
        growth: solve again once t, or a count at the present state, has grown by this share. 0 solves at every step.
        threshold: γ_t / (1 + γ). "printed" is 1 + log t; "share" is s² / (s + easing), s = log(1 + N(x) / N(x, a)).
        easing: see `threshold`.
        patience: an action is well sampled from log²(N(x) / patience) samples on.
        optimism: how many pseudo-samples with the top reward each estimate starts from. With 0, the agent never plans
            optimistically, and always follows its oracle's rates.
        trust_leaders: whether an action with no gap counts as optimal before it is well sampled.
        pooling: whether estimates borrow the samples of pairs that the structure says are near.
        top_up: whether the rates start from the samples already taken, and not from none.
        travel: whether the agent goes to where information is lacking, or explores only where it happens to be.
    """

    gamma: float = 1.0
    zeta: float | str | Callable[[int], float] = "printed"
    growth: float = 0.1
    threshold: str = "printed"
    easing: float = 0.0
    patience: float = 1.0
    optimism: float = 0.0
    trust_leaders: bool = False
    pooling: bool = False
    top_up: bool = False
    travel: bool = False

    def __post_init__(self) -> None:
        for name in ("gamma", "growth", "easing", "optimism"):
            self.__dict__[name] = number(getattr(self, name), name, least=0, most=1e6)
        self.__dict__["patience"] = number(self.patience, "patience", least=1)
        choice(self.threshold, "threshold", ("printed", "share"))
        if isinstance(self.zeta, str):
            choice(self.zeta, "zeta, unless it is a number or a function,", ("printed",))
        elif not callable(self.zeta):
            self.__dict__["zeta"] = number(self.zeta, "zeta", least=0)
        for name in ("trust_leaders", "pooling", "top_up", "travel"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")

    def zeta_at(self, t: int) -> float:
        """ζ_t."""
        if callable(self.zeta):
            return number(self.zeta(t), f"zeta({t})", least=0)
        if isinstance(self.zeta, str):
            return 1 / (1 + log(log(float(t))))
        return self.zeta

    def threshold_at(self, t: int, sizes: Floats) -> Floats | float:
        """γ_t, given how many samples stand behind each pair's estimate."""
        if self.threshold == "printed":  # It does not depend on the counts.
            return self.evidence_at(t, 0.0)
        visits = sizes.sum(axis=1, keepdims=True)
        if self.travel:  # Play would move to a state that proved better, however seldom it is there now.
            visits = np.maximum(visits, visits.mean())
        return self.evidence_at(t, np.log1p((visits + 1) / np.maximum(sizes, 1)))

    def evidence_at(self, t: int, stakes: Floats | float) -> Floats | float:
        """γ_t, given the `stakes` s = log(1 + N(x) / N(x, a))."""
        if self.threshold == "printed":
            return (1 + self.gamma) * (1 + log(float(t)))
        return (1 + self.gamma) * stakes**2 / (stakes + self.easing)


PRESETS = {
    "paper": Settings(),
    "experiment": Settings(zeta=0.0),
    "practical": Settings(
        gamma=0.01,
        zeta=0.0,
        threshold="share",
        easing=4.0,
        patience=1000.0,
        optimism=1.0,
        trust_leaders=True,
        pooling=True,
        top_up=True,
        travel=True,
    ),
}


def settings_of(preset: str | Settings, options: dict[str, Any]) -> Settings:
    base = preset if isinstance(preset, Settings) else PRESETS[choice(preset, "preset", PRESETS)]
    for name in options:
        choice(name, "an option of DEL", [each.name for each in fields(Settings)])
    return replace(base, **options)
