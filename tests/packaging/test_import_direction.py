import ast
import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
APP = ROOT / "apps" / "adapt" / "src"
MAY_IMPORT = {
    "da-losses": set(),
    "da-backbones": set(),
    "da-data": set(),
    "da-train": {"da_losses", "da_backbones"},
}


def imports_under(folder):
    """For each module, the names that it imports anywhere, as far as they are written out."""
    found = {}
    for file in folder.rglob("*.py"):
        module = ".".join(file.relative_to(folder).with_suffix("").parts)
        names = found[module.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def module_graph(folder):
    """For each module, the others under `folder` that it imports."""
    imports = imports_under(folder)
    return {
        module: {name if name in imports else name.rpartition(".")[0] for name in names}
        & imports.keys()
        for module, names in imports.items()
    }


@pytest.mark.parametrize("name", MAY_IMPORT)
def test_imports_point_one_way(name):
    names = set().union(*imports_under(ROOT / "packages" / name / "src").values())
    ours = {name.partition(".")[0] for name in names if name.startswith("da_")}
    assert ours - {name.replace("-", "_")} == MAY_IMPORT[name]


@pytest.mark.parametrize("folder", [APP, *sorted(ROOT.glob("packages/*/src"))])
def test_no_files_import_each_other_in_a_circle(folder):
    graph = module_graph(folder)
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 5


def test_the_apps_folders_import_what_the_docs_say():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)(?:/|\.py)` \|.*\|(.*)\|$", page, re.MULTILINE)
    documented = {part: set(re.findall(r"`(\w+)`", text)) for part, text in rows}
    found = {}
    for module, imported in module_graph(APP).items():
        if (part := [*module.split("."), "__init__"][1]) not in ("__init__", "__main__", "errors"):
            others = {name.split(".")[1] for name in imported} - {part, "errors"}
            found[part] = found.get(part, set()) | others
    assert found == documented
    TopologicalSorter(found).prepare()


def test_all_distributions_share_one_version():
    files = [ROOT / "pyproject.toml", *ROOT.glob("packages/*/pyproject.toml")]
    assert len({tomllib.loads(file.read_text())["project"]["version"] for file in files}) == 1
