"""Which column has which role, in which unit: by the options, the header and the named formats.

Nothing here sees a table's values.
"""

from manijax.data.schema.euler import find_rotation
from manijax.data.schema.header import Header, Role
from manijax.data.schema.names import Name, parse_name, plain_name, without_unit
from manijax.data.schema.options import Keywords, Options
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.units import per_base

__all__ = [
    "Header",
    "Keywords",
    "Name",
    "Options",
    "Role",
    "RotationColumns",
    "find_rotation",
    "parse_name",
    "per_base",
    "plain_name",
    "without_unit",
]
