"""T*, the sample complexity of naming the optimal policy: the engine's programme with the cost 1 and no free pairs.

    complexity, result           `sample_complexity`, and what it returns
    problem                      the policy, its value and its gaps
    search                       the separators in turn
    nearest, rate_model          the lower end, and both if the problem is convex; it asks one of
        descent, cones, parameters, tables   for the nearest confusing MDPs
    enclosures, trees            the upper end where rows can change; `corners` bounds one box
        encloser, lifting            the enclosure of the policy's value, and the Lagrangian within it
    families                     both ends for a structure that is affine in a few parameters; `members` bounds one box
    stages                       how far each tree of those two aims

It computes its own bounds. `proofs/samples/` checks them anew, and `provers/samples.py` has what it may ask that.
"""
