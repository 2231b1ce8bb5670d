"""The tight constant of an MDP in which optimal play leaves some states behind, so that exploring means travelling."""
