import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAY_IMPORT = {
    "da-losses": set(),
    "da-backbones": set(),
    "da-data": set(),
    "da-train": {"da_losses", "da_backbones"},
}


def imported_by(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("name", MAY_IMPORT)
def test_imports_point_one_way(name):
    ours = {module for module in imported_by(ROOT / "packages" / name) if module.startswith("da_")}
    assert ours - {name.replace("-", "_")} == MAY_IMPORT[name]


def test_all_distributions_share_one_version():
    files = [ROOT / "pyproject.toml", *ROOT.glob("packages/*/pyproject.toml")]
    assert len({tomllib.loads(file.read_text())["project"]["version"] for file in files}) == 1
