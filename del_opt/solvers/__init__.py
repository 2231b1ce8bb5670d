"""Adapters to HiGHS, Pyomo, CVXPY and Clarabel, and the checks on what they return."""
