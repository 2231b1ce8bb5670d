"""From samples to an estimate φ_t, and from the estimate to its bias."""
