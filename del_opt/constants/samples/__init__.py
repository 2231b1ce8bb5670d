"""T*, the sample complexity of naming the optimal policy: the engine's programme with the cost 1 and no free pairs.

    complexity, result           `sample_complexity`, and what it returns
    search                       the separators in turn
    nearest, rate_model          the lower end, and both if the problem is convex; it asks one of
        descent, cones, parameters, tables   for the nearest confusing MDPs
    enclosures, trees            the upper end where rows can change; `corners` bounds one box
    families                     both ends for a structure that is affine in a few parameters
    stages                       how far each tree of those two aims

The upper ends are computed by the checker's own formulas, in `proofs/samples/`. The search only finds multipliers.
"""
