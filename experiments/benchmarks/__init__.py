"""Speed beside other libraries: `python -m experiments.benchmarks [DATA_FOLDER]`."""
