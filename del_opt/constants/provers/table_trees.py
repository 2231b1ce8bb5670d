"""The trees of boxes that prove rates informative under factored dynamics."""

import numpy as np

from del_opt._support.budget import Budget
from del_opt.constants.proofs.lifts import Lifts
from del_opt.constants.proofs.multipliers import TableTrees
from del_opt.constants.separators.tables.batches import TableLifts
from del_opt.constants.separators.tables.branching import TableBranching
from del_opt.constants.separators.tables.lifts import NearestLifts, noticing
from del_opt.formulations.question import Question

_MOST_WORK = 1e9  # A false claim is refuted long before, and a search's own has taken less.


def trees_for(short: Lifts, question: Question) -> TableTrees:
    lifts = TableLifts(question, short.pairs)
    batches = [NearestLifts(lifts, batch) for batch in lifts.batches]
    budget = Budget(allowed=_MOST_WORK)
    accuracy = (1 - short.needed) / 10
    positive = lifts.tables.rates(noticing(short.rates, short.setting.gaps, accuracy))
    for batch in batches:
        batch.update(positive, np.inf, accuracy, budget)
    units = {batch: np.ones(len(batch.batch)) for batch in batches}
    branching = TableBranching(lifts.tables.rates(short.rates), units, accuracy, budget, short.needed + accuracy)
    branching.run(positive, 0.0, may_lower=False)

    # A lift that its first box settled has no node.
    entries = {
        pair: [(0, price)]
        for batch in batches
        for pair, price in zip(batch.batch.pairs.tolist(), branching.root_prices[batch].tolist(), strict=True)
    }
    roots = set(branching.tree.roots)
    for node in branching.tree.preorder():
        own = entries[node.box.owner.batch.pairs[node.box.place]]
        if node in roots:
            own.clear()
        own.append((1 + node.split[0], node.split[1]) if node.children else (0, node.box.price))
    splits, values = np.reshape([entry for own in entries.values() for entry in own], (-1, 2)).T
    shares = [batch.nearest.shares.T.ravel() for batch in batches if lifts.tables.rewards.span is not None]
    return TableTrees(np.array(list(entries), int), splits.astype(int), values, np.concatenate([[], *shares]))
