"""Photographs and their labels: from BOP, COLMAP, a table or a plain folder."""
