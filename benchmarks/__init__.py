"""Side-by-side comparisons. `python -m benchmarks` runs them all, and docs/performance.md holds their figures."""
