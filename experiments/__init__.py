"""One module a result: ``python -m experiments.NAME --preset {smoke,cpu,paper} --out DIR``."""
