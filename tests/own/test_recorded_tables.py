from own_field import HERE, RECORD
from own_tables import tables


def test_the_docs_show_the_recorded_figures():
    files = (HERE.parents[1] / "docs" / name for name in ("measurements.md", "own-model.md"))
    page = "".join(file.read_text(encoding="utf-8") for file in files)
    for name, table in tables({k: line["measures"] for k, line in RECORD.read().items()}).items():
        assert f"<!-- table: own_field/{name} -->\n{table}\n<!-- end -->" in page
