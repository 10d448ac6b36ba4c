"""The docs' examples run, and their links and tables hold."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
import timm
from PIL import Image

from da_adapt import adapt
from da_adapt.fit import recipes
from da_train import METHODS
from da_train.solvers import SOLVERS
from drawing import CLASSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("packages/*/*.md"))]
SMALL_INPUT = {"input_size": (3, 32, 32)}
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```(python|sh)\n(.*?)```", re.DOTALL)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for excuse, language, code in found if not excuse]


@pytest.fixture(scope="module")
def readers_folder(shapes, tmp_path_factory):
    folder = shutil.copytree(shapes, tmp_path_factory.mktemp("docs") / "folder")
    Image.open(shapes / "test" / "ring" / "0.png").save(folder / "photo.jpg")
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=SMALL_INPUT, num_classes=3)
    timm.models.save_for_hf(model, folder / "my-model", {"label_names": CLASSES}, None, True)
    adapt(
        folder / "source", folder / "target", folder / "runs" / "new-camera", steps=12, quiet=True
    )
    return folder


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda p: str(p.relative_to(ROOT)))
def test_the_examples_run(page, readers_folder, da, tmp_path, monkeypatch):
    defaults = recipes.defaults
    monkeypatch.setattr(recipes, "defaults", lambda *about: {**defaults(*about), "steps": 8})
    monkeypatch.setattr(
        importlib.import_module("da_adapt.ship.distil"), "usual_steps", lambda *_: 8
    )
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "folder"))
    names = {"__name__": __name__}
    for language, code in examples(page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
            importlib.invalidate_caches()
            continue
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, errors = da(*arguments)
            assert (program, status) == ("da", 0), f"{line}\n{errors}"


@every_page
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        linked = page.parent / (path or page.name)
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)
            assert anchor in [slug.replace(" ", "-") for slug in slugs]
    assert not re.search(r"<!-- table: \S+ -->\n(\|.*\n\| --- .*\n)?<!-- end -->", text)


def test_every_method_has_a_row():
    page = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    rows = " ".join(line.split("|")[1] for line in page.splitlines() if line.startswith("| `"))
    assert [name for name in SOLVERS | METHODS if f"`{name}`" not in rows] == []
