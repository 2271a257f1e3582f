"""What the import linter's contracts cannot say."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ("_core",)


def private_imports(path):
    """Private modules and names of other packages. The linter's contracts govern `SHARED`."""
    own = path.relative_to(ROOT).parts[:2]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                parts = tuple((prefix + alias.name).split("."))
                hidden = [p for p in parts if p[0] == "_" and p[-1] != "_" and p not in SHARED]
                if parts[0] == "manijax" and parts[:2] != own and hidden:
                    yield f"{path.relative_to(ROOT)}: {'.'.join(parts)}"


def test_no_package_imports_the_private_parts_of_another():
    folders = ("manijax", "experiments", "benchmarks")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    assert files and not [found for file in files for found in private_imports(file)]
