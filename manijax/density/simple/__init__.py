"""Densities with no network: baselines, parts of mixtures, and targets to test a model against."""
