"""The torsion angles of protein backbones."""
