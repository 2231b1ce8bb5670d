"""Optimistic planning, by which the agent travels to the pairs that lack samples. It is a relative of KL-UCRL."""
