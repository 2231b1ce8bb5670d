"""A search runs the checker on its witnesses before it hands them out."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from scipy import sparse

from del_opt._support.arrays import Bools, Floats
from del_opt.constants.proofs import network as checked
from del_opt.constants.proofs import policies, witnesses
from del_opt.constants.proofs.reward_rows import RewardLimits
from del_opt.constants.proofs.setting import Setting
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question

_RESTATED: WeakKeyDictionary[Question, checked.Network] = WeakKeyDictionary()
_REWARD_LIMITS: WeakKeyDictionary[Network, RewardLimits] = WeakKeyDictionary()


def restated(question: Question) -> checked.Network:
    """The question in the checker's terms. It is kept, since the checker remembers what it works out about φ."""
    if question not in _RESTATED:
        _RESTATED[question] = checked.Network(Setting(question.mdp, question.structure, question.plan))
    return _RESTATED[question]


def granted_limits(network: Network, sums: sparse.csr_array) -> tuple[Floats, Floats]:
    """The least and the greatest that the checker takes each sum of the region's constraints to be."""
    if network not in _REWARD_LIMITS:
        _REWARD_LIMITS[network] = RewardLimits(restated(network.question))
    return _REWARD_LIMITS[network].of_sums(sums)[1:]


def lift_flaw(question: Question, witness: Witness) -> str:
    """Why a witness that lifts one pair proves nothing, or ""."""
    return witnesses.lift_flaw(restated(question).setting, witness)


def policy_flaw(network: Network, witness: Witness) -> str:
    """Why a witness with a policy proves nothing, or ""."""
    return policies.policy_flaw(restated(network.question), witness)


def policy_flaws(network: Network, found: Sequence[Witness]) -> list[str]:
    return policies.policy_flaws(restated(network.question), found)


def need_no_policy(network: Network, found: Sequence[Witness]) -> Bools:
    return policies.need_no_policy(restated(network.question), found)
