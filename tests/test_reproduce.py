"""The reproduction scripts' machinery, and their accuracy on real data."""

import importlib
import json
from pathlib import Path
from statistics import mean

import pytest

from da_adapt import adapt
from da_adapt.cli.demo import demo_domains
from da_adapt.fit.recipes import AUGMENTATIONS
from da_adapt.settings.request import Request
from da_data import fingerprinted, load_domain
from da_train import METHODS
from provenance import code_hash, meaning
from study import Row, Study, results_of
from tables import Record, update_docs
from tasks import Catalogue, Split

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted((ROOT / "apps" / "reproduce").glob("*.py"))
STUDIES = [
    importlib.import_module(s.stem).STUDY for s in SCRIPTS if "STUDY = " in s.read_text("utf-8")
]

every_study = pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)


def recorded(study):
    return Record(ROOT / "apps" / "reproduce" / "results" / f"{study.name}.jsonl")


def test_a_study_records_each_run_once_and_again_when_its_code_changes(
    shapes, tmp_path, capsys, monkeypatch
):
    def data(find, seed):
        return Split(
            *(fingerprinted(load_domain(shapes / n)) for n in ("source", "target", "test"))
        )

    rows = [
        Row("tpn", "shapes", "tpn", data, 2, {"steps": 4, "batch_size": 12, "backbone": "lenet"})
    ]
    study = Study("s", "", rows, lambda results: {"t": results.grid(["tpn"], ["shapes"])})
    for _ in range(2):
        assert study.main(["--out", str(tmp_path), "--quiet"]) == 0
    lines = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [line["seed"] for line in lines] == [0, 1]
    assert (
        f"| tpn | {50 * sum(line['accuracy'] for line in lines):.1f} ± " in capsys.readouterr().out
    )
    assert len(list(tmp_path.glob("*/model/model.safetensors"))) == 2
    assert "commit" in lines[0]
    assert lines[0]["settings"]["temperature"] > 0

    monkeypatch.setattr("study.code_hash", lambda *of_the_run: "changed")
    assert study.main(["--out", str(tmp_path), "--tables"]) == 0
    assert "† |" in capsys.readouterr().out
    assert study.main(["--out", str(tmp_path), "--quiet"]) == 0
    assert "†" not in capsys.readouterr().out
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 2
    assert len(list(tmp_path.glob("*/model/model.safetensors"))) == 4


def test_a_table_that_is_partly_run_again_mixes_neither_codes_nor_seeds(tmp_path):
    rows = {name: Row(name, "any", name, None, 3) for name in ("tpn", "dann", "dan")}
    record = Record(tmp_path / "record.jsonl")
    runs = [("tpn", 0, 0.1, False), ("tpn", 2, 0.9, True), ("dan", 0, 0.4, False)]
    runs += [("dann", 0, 0.5, True), ("dann", 2, 0.7, True)]
    for name, seed, accuracy, fresh in runs:
        line = {"key": rows[name].key(seed, False), "task": "any", "label": name, "seed": seed}
        record.append(line | {"accuracy": accuracy, "code": rows[name].code if fresh else "old"})
    results = results_of(list(rows.values()), record)
    assert results.cell("tpn", "any") == "90.0"
    assert results.cell("dan", "any") == "40.0†"
    assert results.gain("tpn", "dann", "any") == "+20.0"


def test_only_what_runs_counts_as_a_change_of_code():
    code = "def f(x):\n    return x * 0.5"
    assert meaning(code) == meaning('def f(x):\n    """Half."""\n    return (x*.5)  # So.')
    assert meaning(code) != meaning(code.replace("0.5", "0.6"))
    assert meaning(code) != meaning(code.replace("*", "/"))


def test_a_preset_counts_only_for_the_rows_that_take_it(monkeypatch):
    monkeypatch.setattr("study.code_hash", code_hash.__wrapped__)
    kinds = [
        {"backbone": "lenet"},
        {"backbone": "siglip2"},
        {"backbone": "siglip2", "depth": "all"},
    ]
    rows = [Row("tpn", "any", "tpn", None, 1, settings) for settings in [*kinds, {}]]
    lines = [{"code": row.code} for row in rows]
    monkeypatch.setitem(METHODS["tpn"].presets, "frozen", {"radius": 7.0})
    assert list(map(Row.made, rows, lines)) == [True, False, True, False]


def test_an_augmentation_counts_only_for_the_rows_that_take_it(monkeypatch):
    monkeypatch.setattr("study.code_hash", code_hash.__wrapped__)
    kinds = [("tpn", "lenet"), ("tpn", "conv6"), ("source-only", "lenet")]
    rows = [Row(method, "any", method, None, 1, {"backbone": name}) for method, name in kinds]
    lines = [{"code": row.code} for row in rows]
    monkeypatch.delitem(AUGMENTATIONS["light"], "target")
    assert list(map(Row.made, rows, lines)) == [False, True, True]


def test_annotations_are_no_change_of_code():
    code = 'def f(x: "A") -> "A":\n    y: "A" = x * 0.5'
    other = "from typing import Any\ntype B = Any\ndef f[T](x: T) -> B:\n    y: B = x * 0.5"
    assert meaning(code) == meaning(other) != meaning(other.replace("0.5", "0.6"))


@every_study
def test_every_row_has_known_settings_under_both_schedules(study):
    for row in study.rows:
        Request.of(row.method, row.settings)
        Request.of(row.method, study.paper_schedule(row) if study.paper_schedule else {})
    assert len({row.key(0, False) for row in study.rows}) == len(study.rows)


@pytest.mark.parametrize(
    ("name", "label", "key", "value"),
    [
        ("tpn_digits", "tpn, 9 convolutions", "image_size", 32),
        ("dsne_digits", "cross-entropy alone", "alpha", 0),
        ("dsne_digits", "with the d-SNE loss", "alpha", 0.25),
    ],
)
def test_the_papers_schedule_undoes_a_shortcut_and_keeps_an_ablation(name, label, key, value):
    study = importlib.import_module(name).STUDY
    rows = [row for row in study.rows if row.label == label]
    assert {(row.settings | study.paper_schedule(row))[key] for row in rows} == {value}


@every_study
def test_the_docs_show_the_recorded_runs(study, tmp_path):
    record = recorded(study)
    keys = [row.key(seed, False) for row in study.rows for seed in range(row.seeds)]
    assert record.read().keys() <= set(keys)
    pages = {page.name: page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md")}
    for name, text in pages.items():
        (tmp_path / name).write_text(text, "utf-8")
    update_docs(tmp_path, study.name, study.tables(results_of(study.rows, record)))
    fresh = {name: (tmp_path / name).read_text("utf-8") for name in pages}
    assert fresh == pages, f"run apps/reproduce/{study.name}.py --tables"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "label", "baseline", "gain"),
    [
        ("tpn_digits", "U→M", "tpn, no augmentation", "source-only, no augmentation", 0.25),
        ("tpn_digits", "S→M", "dirt-t", "source-only", 0.1),
        ("dsne_digits", "M→MM", "dsne-teacher", "dsne", 0.04),
        ("tpn_office31", "A→W", "tpn, DINOv2-S", "source-only, DINOv2-S", 0.03),
    ],
)
def test_a_row_still_beats_its_baseline(name, task, label, baseline, gain, real_data, tmp_path):
    (study,) = (study for study in STUDIES if study.name == name)
    rows = {row.label: row for row in study.rows if row.task == task}
    ours, theirs = (
        study.run(rows[each], 0, tmp_path, Catalogue(real_data), quiet=True)[0].metrics["accuracy"]
        for each in (label, baseline)
    )
    assert ours > theirs + gain


@pytest.mark.slow
def test_the_default_still_adapts_mnist_to_mnist_m(real_data, tmp_path):
    (study,) = (study for study in STUDIES if study.name == "auto_digits")
    (row,) = (row for row in study.rows if (row.task, row.label) == ("M→MM", "auto"))
    metrics = study.run(row, 0, tmp_path, Catalogue(real_data), quiet=True)[0].metrics
    assert metrics["accuracy"] > max(0.91, metrics["baseline_accuracy"] + 0.15)


@pytest.mark.slow
def test_the_demo_reaches_92_and_gains_20_points_over_three_seeds(tmp_path):
    source, target, test = demo_domains()
    runs = [adapt(source, target, tmp_path / str(n), test=test, seed=n).metrics for n in range(3)]
    before, after = (mean(run[key] for run in runs) for key in ("baseline_accuracy", "accuracy"))
    assert after >= max(0.92, before + 0.2)
