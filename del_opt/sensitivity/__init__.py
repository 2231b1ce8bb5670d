"""How K and the optimal policy move with the MDP and its structure."""
