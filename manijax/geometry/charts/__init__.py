"""Charts: each spells the points of a set as a sequence, which a learned density writes."""
