"""Conditionals: each is the law of one kind of entry in a chart's sequence."""
