"""What the rest of the package asks of a reward model."""

from math import inf, isfinite
from typing import NamedTuple

from del_opt._support.arrays import Floats, Ints
from del_opt.errors import MethodError


class Side(NamedTuple):
    """One of the two values of a coin. Its chance is 0 at the mean `zero_at`, and 1 at `zero_at + width`."""

    zero_at: float
    width: float

    def chance(self, means: Floats) -> Floats:
        return (means - self.zero_at) / self.width


class Form(NamedTuple):
    """A reward's law as data: a coin with two `sides`, or a normal law with `sigma`. The default cannot move.

    Its KL is Σ p log(p / q) over the sides, plus (r − r′)² / 2σ² if there is a σ. Compiled loops and cone
    programmes read this, since they cannot call a model's methods.
    """

    sides: tuple[Side, ...] = ()
    sigma: float = 0.0
    jump: float = 0.0
    """What one event pays, if the reward is a Poisson count of them. Only a `tilt_form` has this."""

    @property
    def width(self) -> float:
        """How far apart the coin's values are; 0 if there is no coin."""
        return self.sides[0].width if self.sides else 0.0


class RewardModel:
    """A family of reward laws with one law for each mean from `low` to `high`.

    A new model is a frozen dataclass that gives its range, `divergence` and `divergence_slope`. The divergence
    must be convex in the new mean. That is enough for the closed forms, the envelope and `Candidates`, and for
    their certificates. Whatever needs a hook that the model leaves out is refused with a `MethodError`.
    """

    low: float = -inf
    high: float = inf
    is_joint = False
    """Whether a pair's reward and next state have one law. If not, they are independent."""

    @property
    def bounded(self) -> bool:
        return isfinite(self.high - self.low)

    @property
    def unit(self) -> float:
        """The reward that counts as 1 in the paper's formulas and in Lipschitz constants."""
        return self.high - self.low if self.bounded else 1.0

    @property
    def scale(self) -> float:
        """A difference of means that a few samples can tell."""
        return self.unit

    def divergence(self, means: Floats, new_means: Floats) -> Floats:
        """KL from the law with each of `means` to the law with its new mean."""
        raise self._refusal("A divergence between two means")

    def divergence_slope(self, means: Floats, lifts: Floats) -> Floats:
        """The slope of `divergence` in the new mean, at `means + lifts`. The lifts are positive."""
        raise self._refusal("K_inf")

    def range_remedy(self, low: float, high: float) -> str:
        """What to tell a user whose rewards need the range from `low` to `high`."""
        return "Choose a reward model that holds it, such as Gaussian(sigma)."

    # For gradients.

    def k_inf_slope(self, means: Floats, lifts: Floats, multipliers: Floats) -> Floats:
        """∂K_inf/∂r at a fixed target, given the reward's part of the cheapest lift and its multiplier λ."""
        raise self._refusal("The gradient")

    # For compiled tilts: K_inf, and the searches where exploring means travelling.

    @property
    def tilt_form(self) -> Form | None:
        return self.form

    # For cone programmes and simulations.

    @property
    def form(self) -> Form | None:
        return None

    def form_for(self, purpose: str, remedy: str = "") -> Form:
        """`form`, or a refusal that names the `purpose`."""
        form = self.form
        if form is None:
            raise self._refusal(purpose, remedy)
        return form

    # For structures with parameters.

    @property
    def kl_sides(self) -> tuple[Side, ...]:
        """The divergence is Σ p log(p / q) − p + q over the chances of these, plus the normal part of `form`."""
        return self.form_for("A structure with parameters").sides

    # For the agent.

    @property
    def sample_width(self) -> float:
        """A sample is no noisier than a fair coin whose two values are this far apart."""
        raise self._refusal("The agent")

    def made_up_reward(self, optimistic: bool, counts: Ints | Floats, sums: Floats) -> float:
        """What a sample that the agent makes up pays, given the count and the sum of each pair's rewards."""
        raise self._refusal("The agent")

    def log_likelihoods(self, means: Floats, counts: Ints, sums: Floats) -> Floats:
        """That of each pair's rewards under `means`, up to terms that are the same for all means."""
        raise self._refusal("The agent")

    def _refusal(self, purpose: str, remedy: str = "") -> MethodError:
        return MethodError(f"{purpose} is not available for {self} rewards. {remedy}".strip())

    def __str__(self) -> str:
        return type(self).__name__
