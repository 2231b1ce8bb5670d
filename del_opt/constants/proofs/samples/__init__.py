"""The checker of a bracket on T*, the sample complexity of naming the optimal policy. Read in this order:

problem      the discounted values, and whether an MDP is confusing (Result 35)
check        both ends, of which the upper asks
    enclosure    how far the policy's value can move, and a closed form (Results 36 and 37)
    lifting      the Lagrangian of one pair, on one box of values or on a tree of them (Results 38 and 39)
        families     boxes of θ, for a structure that is affine in a few parameters (Result 38b)
"""
