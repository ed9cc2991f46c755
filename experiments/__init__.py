"""Studies and benchmarks. They use public names only."""
