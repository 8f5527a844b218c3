"""Training torch models: one loop, in front of the plain path and the fast ones."""
