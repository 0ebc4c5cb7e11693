"""Every measurement in the docs. `python -m benchmarks --help` lists them."""
