"""Atlantic storm tracks. Run ``python -m experiments.storms --help``."""
