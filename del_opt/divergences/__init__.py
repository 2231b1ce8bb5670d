"""K_inf, the least KL that lifts one pair by a given amount."""
