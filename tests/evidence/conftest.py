import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import torch
from safetensors.torch import load_file, save_file

from da_adapt import adapt, pipeline
from da_adapt.read.inputs import Inputs
from da_adapt.run.folder import RunFolder, read_json, write_json
from drawing import draw_folder

# A spreadsheet would rewrite the first two, and a browser the third.
AWKWARD_CLASSES = ("007", "=1+1", '<u id="injected">é, or;')


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """Makes a short run, for its folder."""

    def run(*data, method="dann", steps=8, **options):
        options |= {"out": tmp_path_factory.mktemp("run"), "backbone": "lenet", "quiet": True}
        return adapt(*data, method=method, steps=steps, batch_size=12, **options).path

    return run


@dataclass
class Staged:
    """A real run, whose saved predictions a test replaces before it is judged."""

    fitted: Path
    inputs: Inputs

    def truth(self, role):
        domain = getattr(self.inputs, role)
        folders = [Path(domain.image(i)).parent.name for i in range(len(domain))]
        return torch.tensor([self.inputs.source.classes.index(name) for name in folders])

    def write(
        self, out, adapted=(0, 0, 0, 0, 1, 1, 0, 0), baseline=(1, 1, 1, 1, 0, 2, 0, 0), test=True
    ):
        """Each model's answer is the true class plus these errors, in turn. So of eight images the
        adapted model alone is right on four, the baseline alone on one, and neither on one."""
        later = shutil.ignore_patterns("metrics.json", "report.html", "pictures.zip")
        shutil.copytree(self.fitted, out, ignore=later, dirs_exist_ok=True)
        for name, errors in {"dann": adapted, "source-only": baseline}.items():
            file = out / "candidates" / name / "outputs.safetensors"
            tensors = {key: tensor.clone() for key, tensor in load_file(file).items()}
            for role in ("source", "target", "test"):
                truth = self.truth(role)
                wrong = torch.tensor(errors).repeat(len(truth) // 8) * (role != "source")
                tensors[f"{role}:classes"] = ((truth + wrong) % 3)[:, None]
                tensors[f"{role}:probabilities"] = torch.linspace(0.9, 0.4, len(truth))[:, None]
                tensors[f"unfamiliar:{role}"] = torch.zeros(len(truth))
            save_file({k: t for k, t in tensors.items() if test or "test" not in k}, file)
        if not test:
            record = read_json(out / "run.json")
            del record["data"]["test"]
            write_json(out / "run.json", record)
        inputs = self.inputs if test else replace(self.inputs, test=None)
        pipeline._finish(RunFolder(out), inputs, seconds=1, report=True)
        return out


@pytest.fixture(scope="session")
def staged(run_of, tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    source, target, test = (
        draw_folder(root / name, count, seed, shifted=seed > 0, classes=AWKWARD_CLASSES)
        for seed, (name, count) in enumerate({"source": 8, "target": 32, "test": 16}.items())
    )
    return Staged(run_of(source, target, test=test), Inputs.load(source, target, None, test))


@pytest.fixture(scope="session")
def _staged_folder(staged, tmp_path_factory):
    return staged.write(tmp_path_factory.mktemp("staged"))


@pytest.fixture
def run(_staged_folder, tmp_path):
    """A copy of the staged run's folder."""
    return shutil.copytree(_staged_folder, tmp_path / "new camera")


@pytest.fixture(scope="session")
def muddled_data(tmp_path_factory):
    """Over a frozen backbone. In the target two classes have traded shapes, as only labels show."""
    root = tmp_path_factory.mktemp("muddled")
    draw_folder(root / "source", 10, seed=0, classes=AWKWARD_CLASSES)
    traded = (*AWKWARD_CLASSES[1::-1], AWKWARD_CLASSES[2])
    for seed, (name, count) in enumerate({"target": 60, "new": 20}.items(), 1):
        draw_folder(root / name, count, seed, shifted=True, classes=traded)
    adapt(root / "source", root / "target", root / "run", backbone="siglip2", quiet=True)
    return root


@pytest.fixture
def muddled(muddled_data, tmp_path, monkeypatch):
    """A copy of that run, in the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new").symlink_to(muddled_data / "new")
    return shutil.copytree(muddled_data / "run", tmp_path / "my run")


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    """A page that fails its test on an error, or on a request for anything but its own address."""
    problems = []

    def own(url):
        return page.url.startswith("http") and urlsplit(url).netloc == urlsplit(page.url).netloc

    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on(
            "request", lambda r: r.is_navigation_request() or own(r.url) or problems.append(r.url)
        )
        yield page
    assert problems == []
