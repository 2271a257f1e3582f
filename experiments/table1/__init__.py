"""Table 1 of "Transformers on Manifolds". See ``python -m experiments.table1 --help``."""
