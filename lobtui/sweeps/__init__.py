"""Sweeps: choosing trials, spreading them over cores, GPUs or a cluster, and ranking them on validation rows."""
