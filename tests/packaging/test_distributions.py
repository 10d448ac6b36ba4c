"""Built distributions, installed in new environments outside the checkout.

An environment gets links to the installed third-party packages that its distribution declares,
and no others, so that torch is not installed again.
"""

import json
import os
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
PACKAGES = ("da-losses", "da-backbones", "da-data", "da-train")


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "DA_DATA")}
    environment.pop("OMP_NUM_THREADS", None)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, *(ROOT / "packages" / name for name in PACKAGES)):
        run(sys.executable, "-m", "hatch", "build", folder, cwd=project)
    return folder


def wheel(dist, name):
    (found,) = dist.glob(f"{name.replace('-', '_')}-*.whl")
    return found


def requirements(dist, name):
    if name not in ("da-adapt", *PACKAGES):
        return distribution(name).requires or []
    with zipfile.ZipFile(wheel(dist, name)) as archive:
        (metadata,) = (entry for entry in archive.namelist() if entry.endswith("/METADATA"))
        lines = archive.read(metadata).decode().splitlines()
    return [line.partition(":")[2] for line in lines if line.startswith("Requires-Dist:")]


def environment_for(dist, name, folder):
    """A new environment that holds only the third-party needs of `name`. Returns its `bin`."""
    venv.create(folder / "env", symlinks=True)
    (site,) = (folder / "env").glob("lib/*/site-packages")
    pending, seen = [(name, "")], set()
    while pending:
        current, extra = pending.pop()
        for need in map(Requirement, requirements(dist, current)):
            if need.marker is None or need.marker.evaluate({"extra": extra}):
                wanted = {(canonicalize_name(need.name), e) for e in ("", *need.extras)} - seen
                seen |= wanted
                pending += wanted
    for needed in {needed for needed, _ in seen} - set(PACKAGES):
        installed = distribution(needed)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))
    return folder / "env" / "bin"


def install(programs, *what):
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(*pip, "install", "--quiet", *what, cwd=programs)


def test_each_distribution_has_a_valid_wheel_and_sdist(dist):
    assert len(list(dist.glob("*.whl"))) == len(list(dist.glob("*.tar.gz"))) == 5
    run(sys.executable, "-m", "twine", "check", "--strict", *dist.iterdir(), cwd=dist)
    for name in PACKAGES:
        with zipfile.ZipFile(wheel(dist, name)) as archive:
            assert f"{name.replace('-', '_')}/py.typed" in archive.namelist()


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_imports_with_only_what_it_declares(dist, name, tmp_path):
    programs = environment_for(dist, name, tmp_path)
    install(programs, "--no-index", "--find-links", dist, name)
    script = f"""
import importlib, importlib.util, pkgutil, {name.replace("-", "_")} as package
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    importlib.import_module(module.name)
print(*(n for n in ("da_adapt", "sklearn", "numpy") if importlib.util.find_spec(n)))
"""
    visible = run(programs / "python", "-c", script, cwd=tmp_path).split()
    assert visible == ([] if name == "da-losses" else ["numpy"])


def test_a_model_predicts_the_same_with_only_da_backbones(dist, shapes, tmp_path):
    from da_adapt import adapt

    trained = adapt(shapes / "source", shapes / "target", tmp_path / "run", steps=10, quiet=True)
    programs = environment_for(dist, "da-backbones", tmp_path)
    install(programs, "--no-index", wheel(dist, "da-backbones"))
    files = sorted((shapes / "test").glob("*/*"))
    script = (
        "import sys, torch; from da_backbones import Classifier; torch.set_num_threads(1);"
        "print(Classifier.from_pretrained('run/model').probabilities(sys.argv[1:]).tolist())"
    )
    printed = run(programs / "python", "-c", script, *files, cwd=tmp_path)
    assert json.loads(printed) == trained.model.probabilities(files).tolist()


def bundle_from(source, dist, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    programs = environment_for(dist, "da-adapt", tmp_path)
    install(programs, f"git+{ROOT.as_uri()}" if source == "git" else wheel(dist, "da-adapt"))
    return programs / "da"


def test_the_bundle_installs_from_a_git_url(dist, tmp_path):
    assert "tpn" in run(bundle_from("git", dist, tmp_path), "methods", cwd=tmp_path)


def test_the_bundle_draws_the_demo_and_adapts(dist, shapes, tmp_path):
    da = bundle_from("wheel", dist, tmp_path)
    script = "from da_adapt.cli.demo import demo_domains; print(len(demo_domains()[0].classes))"
    assert run(da.with_name("python"), "-c", script, cwd=tmp_path).strip() == "10"
    options = "--backbone=conv6", "--steps=10", "--out=run"
    run(da, "adapt", shapes / "source", shapes / "target", *options, cwd=tmp_path)
    assert (tmp_path / "run" / "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_bundle_runs_the_demo(dist, source, tmp_path):
    run(bundle_from(source, dist, tmp_path), "demo", "--out", "demo", cwd=tmp_path)
    metrics = json.loads((tmp_path / "demo" / "metrics.json").read_text())
    # One run moves by two points with the CPU and its threads; test_reproduce.py holds the mean.
    assert metrics["accuracy"] >= max(0.9, metrics["baseline_accuracy"] + 0.1)
    assert (tmp_path / "demo" / "report.html").exists()
