"""Laws of a state that is a tuple of factors, and MDPs whose factors move independently by the rows of tables.

States are in C order, so the last factor varies fastest. The laws of the factors are held as (pairs, factors, width),
with zeros beyond each factor's size. Every function here takes a few operations for each entry of a dense row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.cutoff import check_time

NONE = -1
_ENTRIES_AT_ONCE = 2**17

Sizes = tuple[int, ...]


def marginals(rows: Floats, sizes: Sizes) -> Floats:
    """The law of each factor under each of these dense rows."""
    laws = np.zeros((len(rows), len(sizes), max(sizes)))
    for factor, size in enumerate(sizes):
        by_value = rows.reshape(len(rows), size, prod(sizes[factor + 1 :]))
        laws[:, factor, :size] = by_value.sum(axis=2)
        rows = by_value.sum(axis=1)
    return laws


def products(laws: Floats, sizes: Sizes) -> Floats:
    """The dense rows under which the factors are independent and have these laws."""
    rows = np.ones((len(laws), 1))
    for factor, size in reversed(list(enumerate(sizes))):
        rows = (laws[:, factor, :size, None] * rows[:, None]).reshape(len(laws), size * rows.shape[1])
    return rows


def conditional_means(values: Floats, laws: Floats, sizes: Sizes) -> Floats:
    """The mean of each row of `values` given one factor's value: the slope of the mean in that factor's law."""
    means = np.zeros(laws.shape)
    for factor, size in enumerate(sizes):
        later = products(laws[:, factor + 1 :], sizes[factor + 1 :])
        by_value = values.reshape(len(laws), size, later.shape[1])
        means[:, factor, :size] = np.einsum("pvl,pl->pv", by_value, later)
        values = np.einsum("pvl,pv->pl", by_value, laws[:, factor, :size])
    return means


@dataclass(frozen=True, eq=False)
class Factoring:
    """Which table rows make up each pair's next-state law. *Tables* are one array, (rows, width).

    In the loop of an episodic problem, a pair's law holds the product times `weight`, on the states of one layer.
    Any other MDP has one layer, and the weight 1.
    """

    sizes: Sizes
    labels: Ints
    """(S*A, factors): the number of each row. A pair that shows no product has NONE."""
    n_rows: int
    arrivals: Ints
    """For each layer and each tuple of factors, the state; or NONE."""
    layers: Ints
    """The layer to which each pair leads."""
    weight: float = 1.0

    @classmethod
    def of(cls, sizes: Sizes, labels: Ints) -> "Factoring":
        return cls(sizes, labels, int(labels.max()) + 1, np.arange(prod(sizes))[None], np.zeros(len(labels), int))

    @cached_property
    def pairs(self) -> Ints:
        """Those that show a product."""
        return np.flatnonzero(self.labels[:, 0] != NONE)

    @cached_property
    def uses(self) -> sparse.csr_array:
        """(S*A, rows): a pair's KL is this times the KLs of the rows."""
        labels = self.labels[self.pairs]
        places = (self.pairs.repeat(len(self.sizes)), labels.ravel())
        return sparse.csr_array((np.full(labels.size, self.weight), places), (len(self.labels), self.n_rows))

    @cached_property
    def first_uses(self) -> tuple[Ints, Ints, Ints]:
        """The rows that are used, and for each the first pair and factor that use it."""
        rows, firsts = np.unique(self.labels[self.pairs], return_index=True)
        places, factors = np.divmod(firsts, len(self.sizes))
        return rows, self.pairs[places], factors

    @cached_property
    def row_sizes(self) -> Ints:
        """The number of values in each row; 0 if it is not used."""
        rows, _, factors = self.first_uses
        sizes = np.zeros(self.n_rows, int)
        sizes[rows] = np.array(self.sizes)[factors]
        return sizes

    def in_blocks(self, pairs: Ints) -> Iterator[Ints]:
        """`pairs`, so few at a time that their dense rows stay in the cache."""
        step = 1 + _ENTRIES_AT_ONCE // prod(self.sizes)
        for start in range(0, len(pairs), step):
            if start:
                check_time()
            yield pairs[start : start + step]

    def by_factors(self, rows: Any, pairs: Ints) -> Floats:
        """The rows of these `pairs`, which may be sparse, as dense ones on the tuples of factors."""
        if self.arrivals.shape == (1, rows.shape[1]) and self.arrivals.min() >= 0:
            return rows.toarray() if sparse.issparse(rows) else rows
        states = self.arrivals[self.layers[pairs]]
        found = rows[np.arange(len(pairs))[:, None], states.clip(min=0)]
        return (found.toarray() if sparse.issparse(found) else found) * (states != NONE)

    def shown(self, kernel: Any, pairs: Ints) -> Floats:
        """What should be the products at these pairs, in a whole kernel that may be sparse."""
        return self.by_factors(kernel[pairs], pairs) / self.weight

    def tables_in(self, kernel: Any) -> Floats:
        """Each row as its first use has it, and zeros for a row that is not used."""
        rows, pairs, factors = self.first_uses
        tables = np.zeros((self.n_rows, max(self.sizes)))
        for block in self.in_blocks(np.arange(len(rows))):
            laws = marginals(self.shown(kernel, pairs[block]), self.sizes)[np.arange(len(block)), factors[block]]
            tables[rows[block]] = laws / np.maximum(laws.sum(axis=1, keepdims=True), 1e-300)
        return tables

    def totals_in(self, kernel: Any, weights: Floats) -> Floats:
        """For each row, the sum of the laws of its uses, with these weights on the pairs."""
        totals = np.zeros((self.n_rows, max(self.sizes)))
        for pairs in self.in_blocks(self.pairs[weights[self.pairs] != 0]):
            laws = marginals(self.shown(kernel, pairs), self.sizes)
            np.add.at(totals, self.labels[pairs], weights[pairs, None, None] * laws)
        return totals

    def misfits(self, kernel: Any) -> Floats:
        """For each pair, the total variation between its law and the product of the kernel's own tables."""
        tables = self.tables_in(kernel)
        misfits = np.zeros(len(self.labels))
        for pairs in self.in_blocks(self.pairs):
            expected = products(tables[self.labels[pairs]], self.sizes)
            misfits[pairs] = np.abs(self.shown(kernel, pairs) - expected).sum(axis=1) / 2
        return misfits

    def with_tables(self, rows: Floats, pairs: Ints, tables: Floats) -> Floats:
        """The dense rows of these `pairs`, changed in place to hold the products of `tables`."""
        for block in self.in_blocks(np.flatnonzero(self.labels[pairs, 0] != NONE)):
            chances = self.weight * products(tables[self.labels[pairs[block]]], self.sizes)
            layers = self.layers[pairs[block]]
            for layer in np.unique(layers).tolist():
                exists = self.arrivals[layer] != NONE
                rows[np.ix_(block[layers == layer], self.arrivals[layer, exists])] = chances[layers == layer][:, exists]
        return rows
