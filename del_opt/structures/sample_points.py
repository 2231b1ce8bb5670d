"""The values of θ at which to test that a `build` is affine.

A kink shows best at a corner of the feasible set, and a bump shows only in its interior, so both are sampled.
"""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import check_time
from del_opt.structures.family import Limits

_FARTHEST = 1e9  # steps, where nothing limits θ
_GOLDEN = (5**0.5 - 1) / 2
_MOST_FACES = 12
_OFF_THE_EDGE = 1 - 1e-9


def sample_points(limits: Limits, count: int) -> list[Floats]:
    """About `count` steps from all over the limits: the ends of the axes, seeded corners, and points between."""
    size = limits.matrix.shape[1]
    if not size:
        return []
    axes = np.vstack([np.eye(size), -np.eye(size)])
    limits = Limits.joined(limits, Limits(np.full(2 * size, _FARTHEST), axes)).tidied()
    random = np.random.default_rng(0)
    falls = np.hstack([-limits.matrix, limits.matrix])
    reaches = np.divide(limits.offsets[:, None], falls, out=np.full(falls.shape, np.inf), where=falls > 1e-13)
    ends = list(reaches.min(axis=0)[:, None] * axes)
    ends += [_corner(limits, normal) for normal in random.normal(size=(count // 4, size))]
    ends = [_OFF_THE_EDGE * end for end in np.unique(ends, axis=0) if end.any()]

    between = []
    for number in range(count - len(ends) if ends else 0):
        end = ends[number % len(ends)]
        if size > 1 and number % 2:
            end = random.dirichlet(np.full(len(ends), 1 / size)) @ ends
        share = (1 + number // len(ends) + number % len(ends) / 3) * _GOLDEN % 1
        length = np.abs(end).max()
        # Over a very long way, every order of magnitude gets its share.
        between.append(end * (share if length < 1e3 else length ** (share - 1)))
    return [*ends, *between][: max(count, 2 * size)]


def _corner(limits: Limits, normal: Floats) -> Floats:
    """Go along `normal` to a face, and then along that face, until no direction is left."""
    point = np.zeros(len(normal))
    faces = np.zeros((0, len(normal)))
    for _ in range(min(len(normal), _MOST_FACES)):
        check_time()
        across = np.linalg.qr(faces.T).Q
        direction = normal - across @ (across.T @ normal)
        slacks = limits.offsets + limits.matrix @ point
        falls = -(limits.matrix @ direction)
        binding = np.flatnonzero(falls > 1e-10 * np.abs(direction).max(initial=0))
        if not len(binding):
            break
        lengths = np.maximum(slacks[binding], 0) / falls[binding]
        point = point + lengths.min() * direction
        faces = np.vstack([faces, limits.matrix[binding[lengths.argmin()]]])
    return point
