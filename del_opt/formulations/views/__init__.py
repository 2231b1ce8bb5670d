"""The programmes in Pyomo and CVXPY, for users to read and extend."""
