import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from da_adapt import adapt, pipeline
from da_adapt.judge import evidence
from da_adapt.judge.metrics import Predictions
from da_adapt.run.folder import RunFolder
from da_adapt.ship.outputs import write_outputs
from drawing import draw_folder

# A spreadsheet would rewrite the first two, and a browser the third.
AWKWARD_CLASSES = ("007", "=1+1", '<u id="injected">é, or;')


@pytest.fixture(scope="session")
def outcome_of(tmp_path_factory):
    """Makes a short run, for what it hands to `write_outputs` and the folder that it fills."""

    def run(*data, method="dann", steps=8, **options):
        seen = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                pipeline, "write_outputs", lambda *both: (seen.append(both), write_outputs(*both))
            )
            options |= {"out": tmp_path_factory.mktemp("run"), "backbone": "lenet", "quiet": True}
            adapt(*data, method=method, steps=steps, batch_size=12, **options)
        outcome, folder = seen[0]
        return outcome, folder.path

    return run


@pytest.fixture(scope="session")
def staged(outcome_of, tmp_path_factory):
    """A real run with known predictions. Of every eight images, the adapted model alone is right
    on four, the baseline alone on one, neither on one, and both on two."""
    root = tmp_path_factory.mktemp("awkward")
    source, target, test = (
        draw_folder(root / name, count, seed, shifted=seed > 0, classes=AWKWARD_CLASSES)
        for seed, (name, count) in enumerate({"source": 8, "target": 32, "test": 16}.items())
    )
    outcome, _ = outcome_of(source, target, test=test)
    classes, comparisons = outcome.feed.inputs.source.classes, dict(outcome.comparisons)
    for role in ("target", "test"):
        domain = comparisons[role].domain
        folders = [Path(domain.image(i)).parent.name for i in range(len(domain))]
        truth = torch.tensor([classes.index(name) for name in folders])
        errors = torch.tensor([[0, 0, 0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 0, 2, 0, 0]])
        confidence = torch.linspace(0.9, 0.4, len(truth))
        both = (Predictions((truth + e.repeat(len(truth) // 8)) % 3, confidence) for e in errors)
        comparisons[role] = evidence.Comparison(domain, *both)
    metrics = outcome.metrics | evidence.test_metrics(comparisons["test"], handed_over=False)
    metrics |= {"verdict": evidence.verdict(comparisons, "source-only"), "warnings": {}}
    return replace(outcome, comparisons=comparisons, metrics=metrics)


@pytest.fixture
def written(tmp_path):
    def write(outcome):
        write_outputs(outcome, RunFolder(tmp_path / "run"))
        return tmp_path / "run"

    return write


@pytest.fixture(scope="session")
def _staged_folder(staged, tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged")
    write_outputs(staged, RunFolder(folder))
    return folder


@pytest.fixture
def run(_staged_folder, tmp_path):
    """A copy of the staged run's folder."""
    return shutil.copytree(_staged_folder, tmp_path / "new camera")


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    """A page that fails its test on an error, or on a request for anything but its own file."""
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
        yield page
    assert problems == []
