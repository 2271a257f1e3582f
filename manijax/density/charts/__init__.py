"""Charts: each spells the points of one kind of set as a sequence."""
