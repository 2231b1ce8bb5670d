"""The numbers that make the check of an upper end pure arithmetic. None is trusted: poor ones only prove less.

A table is stored flat, row after row.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, read_only

_NO_INDICES = read_only(np.zeros(0, np.int64))
_NO_NUMBERS = read_only(np.zeros(0))


class RowMultipliers(NamedTuple):
    """Those of the structure's own constraints, against the lift of one pair within one of its `branches`."""

    pair: int
    branch: int
    price: float
    """That of the lift."""
    rows: Ints = _NO_INDICES
    """They count through the structure's region, then the branch, then the lazy constraints that `members` lists."""
    values: Floats = _NO_NUMBERS
    members: tuple[Ints, ...] = ()
    """A list for each lazy family."""


class EdgeMultipliers(NamedTuple):
    """Those of the structure's distances, against the lift of one pair."""

    pair: int
    price: float
    reward_edges: Ints = _NO_INDICES
    """A table of pairs (a, b)."""
    reward_values: Floats = _NO_NUMBERS
    row_edges: Ints = _NO_INDICES
    counts: Ints = _NO_INDICES
    """Each of `row_edges` has a sparse vector over the next states, with so many `states` and `values`."""
    states: Ints = _NO_INDICES
    values: Floats = _NO_NUMBERS


class Plane(NamedTuple):
    """It bounds normal·u by the tangent of Σ η KL at `point`, if there is one, and by some limits on the step u."""

    normal: Floats
    point: Floats = _NO_NUMBERS
    limits: Ints = _NO_INDICES
    values: Floats = _NO_NUMBERS


class Combinations(NamedTuple):
    """Weighted sums of planes. Each has so many `planes` and `weights` as `counts` says."""

    counts: Ints = _NO_INDICES
    planes: Ints = _NO_INDICES
    weights: Floats = _NO_NUMBERS


class StepBox(NamedTuple):
    """A box of steps. The tangent at `point` and some `limits` trim it, and what is left is split or is a leaf."""

    point: Floats
    limits: Ints = _NO_INDICES
    axis: int | None = None
    """If it is split, its two halves follow it: first the one above `middle`."""
    middle: float = 0.0
    reference: Floats = _NO_NUMBERS
    """A leaf that is not empty has the potential `potential` + `slopes` (u − `reference`)."""
    potential: Floats = _NO_NUMBERS
    slopes: Floats = _NO_NUMBERS


class ParameterProof(NamedTuple):
    """For a structure that is affine in θ."""

    basis: Floats = _NO_NUMBERS
    """A table of how θ moves with each coordinate of a step. It fixes what the other fields mean by a step."""
    equalities: Ints = _NO_INDICES
    """Limits that no step leaves slack, since they cancel under `equality_weights`."""
    equality_weights: Floats = _NO_NUMBERS
    idle: Floats = _NO_NUMBERS
    """A table of steps that change no law."""
    planes: tuple[Plane, ...] = ()
    pairs: Ints = _NO_INDICES
    lifts: Combinations = Combinations()
    """For each of `pairs`, planes whose normals add up to the slope of its lift."""
    rises: Floats = _NO_NUMBERS
    """Where half of each law is free, the lift of that half at which to take the tangent of its K_inf."""
    sides: Combinations = Combinations()
    """The same for each axis and then for its opposite. They bound the first of `boxes`."""
    boxes: tuple[StepBox, ...] = ()


class TableTrees(NamedTuple):
    """For factored dynamics, a tree of boxes for each of `pairs` in turn. A split comes before its two halves."""

    pairs: Ints = _NO_INDICES
    splits: Ints = _NO_INDICES
    """0 at a leaf, and otherwise 1 more than the place in the box of the chance that is split."""
    values: Floats = _NO_NUMBERS
    """Where it is split; at a leaf, the price of the lift."""
    shares: Floats = _NO_NUMBERS
    """Under linear rewards, a table that writes each pair's reward as a sum over the groups."""


class Multipliers(NamedTuple):
    rows: tuple[RowMultipliers, ...] = ()
    edges: tuple[EdgeMultipliers, ...] = ()
    parameters: ParameterProof | None = None
    links: Floats = _NO_NUMBERS
    """Where the rates link some nodes poorly, a positive flow on the columns."""
    tables: TableTrees = TableTrees()
