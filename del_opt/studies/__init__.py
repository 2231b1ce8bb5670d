"""Many constants at once: comparisons, sweeps and resampling, and their tables."""
