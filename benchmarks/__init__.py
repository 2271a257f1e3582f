"""Speed and memory beside the usual ways. Run ``python -m benchmarks --help``."""
