"""Motion capture of whole bodies."""
