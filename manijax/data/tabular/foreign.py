"""Formats that are not read, known by how they start, so that a refusal can name them."""

import re
from collections.abc import Sequence

from manijax._core.errors import DataError, option
from manijax.data.schema import Options

_EXPORT = "export its table as CSV"
_UNPACK = "unpack it, or pack it with gzip"
# A pattern of the first bytes, what it is, and what to do. A line may end in any way.
_SIGNATURES = (
    (rb"PK\x03\x04", "an Excel workbook, or another zip file", "unpack it, or save it as CSV"),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", "save it as CSV"),
    (rb"PAR1\x15", "a Parquet file", _EXPORT),
    (rb"\x89HDF", "an HDF5 or netCDF file", _EXPORT),
    (rb"CDF[\x01\x02\x05]", "a netCDF file", _EXPORT),
    (rb"\x93NUMPY", "a NumPy array", "write it with numpy.savetxt"),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"ULog\x01", "a PX4 ULog file", "convert it with ulog2csv"),
    (rb"[\x01\x02]P.{0,8}\0", "a C3D file", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|%PDF-", "an image or a document", "give a table"),
    (rb"BZh\d1AY", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ", "an xz file", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard file", _UNPACK),
    (rb"\s*(\{\s*\"|\[\s*[\[{])", "JSON", _EXPORT),
    (rb"\s*<(\?xml|gpx|kml|!DOCTYPE|html)", "XML, such as GPX, KML or a web page", _EXPORT),
    (rb"\s*HIERARCHY\s", "a BVH skeleton", "export one joint's poses as CSV"),
    (rb"PathFileType\s", "a TRC file of markers, with no rotations", "export a rigid body"),
    (rb"\$G[A-Z]{4},", "an NMEA log", _EXPORT),
    (rb"ply\s+format ", "a PLY file", _EXPORT),
    (rb"VERTEX_SE[23]", "a g2o graph", "export its vertices in TUM's format"),
    (rb"(HEADER|ATOM  |CRYST1) {3}", "a PDB structure", "export its torsions as CSV"),
    (rb"header: *\s+(seq|stamp):", "ROS messages as YAML", "give the bag, or echo them as CSV"),
)
_COLMAP = re.compile(r"# *POINTS2D.*\n(#.*\n)*\d.*\n[-\d.e]+ [-\d.e]+ -?\d+\b")


def refuse_foreign(source: str, head: Sequence[str], options: Options) -> None:
    text = "".join(head[:10])
    start = text[:200].encode(errors="surrogateescape")
    for pattern, what, advice in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            raise DataError(source, f"is {what}, which is not read: {advice}")
    if not options.format and _COLMAP.search(text):
        raise DataError(source, f"is COLMAP's images.txt: give {option('format', 'colmap')}")
