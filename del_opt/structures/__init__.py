"""Structures Φ: what a learner knows of the MDP before it starts."""
