"""Whether trees of shares prove that rates give an information of 1 against every confusing MDP.

A law's *share* is the information that it gives. Those of an MDP against which the rates fail sum to less than 1.
The leaves cover all such shares, and within each leaf its door cannot reach its target.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.forms import ShareTree, ShareTrees
from del_opt.formulations.network import Network
from del_opt.formulations.stages import (
    LEAST_PART,
    LEAST_SHARE,
    LawRates,
    Setting,
    Stages,
    halve,
    has_shared_stages,
    hope,
)


def share_flaws(network: Network, rates: Floats, proof: ShareTrees, tol: float) -> Iterator[str]:
    question = network.question
    if not has_shared_stages(question.structure) or question.laws.reward_form is None:
        yield "shares prove something only of a stationary horizon with Bernoulli or Gaussian rewards"
        return
    stages = Stages(network)
    law_rates = stages.law_rates(rates / (1 - tol))
    doors = stages.doors
    excesses = hope(stages.setting, law_rates, stages.whole_box(), stages.order_for(doors)).excesses
    trees = {tree.door: tree for tree in proof.trees}
    for door in doors[~(excesses[doors] <= 0)].tolist():
        pair = int(network.columns[door])
        if pair not in trees or not _shuts(stages, law_rates, door, trees[pair]):
            yield f"the rates are not shown to give 1 against the MDPs that gain by {question.mdp.pair_name(pair)}"


def _shuts(stages: Stages, rates: LawRates, door: int, tree: ShareTree) -> bool:
    is_split = tree.pairs >= 0
    laws = np.full(len(is_split), -1)
    laws[is_split] = stages.columns.laws[np.searchsorted(stages.columns.pairs[:-1], tree.pairs[is_split])]
    waiting = 1 + np.cumsum(np.where(is_split, 1, -1))
    if not len(waiting) or waiting[-1] or not waiting[:-1].all():
        return False
    require_within("dense_entries", 4 * stages.n_laws * (1 + int(waiting.max())))
    boxes = np.tile(stages.whole_box(), (1 + waiting.max(), 1, 1))
    lines = np.where(tree.of_parts, LEAST_PART, LEAST_SHARE)
    return _all_leaves_shut(stages.setting, rates, stages.order_for([door]), boxes, laws, lines, tree.values.copy())


@compiled(error_model="numpy")
def _all_leaves_shut(
    setting: Setting, rates: LawRates, order: Ints, boxes: Floats, laws: Ints, lines: Ints, values: Floats
) -> bool:
    place = 0
    for at in range(len(laws)):
        if laws[at] < 0:
            if not hope(setting, rates, boxes[place], order).excesses[order[-1]] <= 0:
                return False
            place -= 1
        elif boxes[place, lines[at], laws[at]] < values[at] < boxes[place, lines[at] + 1, laws[at]]:
            halve(boxes, place, laws[at], lines[at], values[at])
            place += 1
        else:
            return False
    return True
