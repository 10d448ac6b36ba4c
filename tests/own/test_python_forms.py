import numpy as np
import pytest
import sklearn
import torch
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import Compose, Normalize, ToTensor

from da_adapt import AdaptedClassifier, adapt
from da_adapt.read.memory import domain_of
from da_adapt.run.saved import SavedRun
from da_backbones import decode
from drawing import CLASSES

PIXELS = np.random.default_rng(0).integers(256, size=(6, 9, 7, 3), dtype=np.uint8)
TENSOR, LABELS = torch.from_numpy(PIXELS).permute(0, 3, 1, 2), [0, 1, 2, 2, 1, 0]
FORMS = {
    "array": lambda: (PIXELS, np.array(LABELS)),
    "channels first": lambda: (TENSOR.numpy(), LABELS),
    "whole floats": lambda: (PIXELS.astype(float), np.array(LABELS, float)[:, None]),
    "tensor": lambda: ((TENSOR / 255).requires_grad_(), torch.tensor(LABELS)),
    "PIL": lambda: ([*map(Image.fromarray, PIXELS)], [*map(str, LABELS)]),
    "pairs": lambda: zip(PIXELS, LABELS, strict=True),
    "dicts": lambda: [{"image": x, "label": y} for x, y in zip(PIXELS, LABELS, strict=True)],
    "data set": lambda: TensorDataset(TENSOR, torch.tensor(LABELS)),
    "loader": lambda: DataLoader(TensorDataset(TENSOR, torch.tensor(LABELS)), 4, shuffle=True),
}


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "<i>"
    return adapt(photos / "source", photos / "target", out, test=photos / "test", quiet=True)


def files_of(folder):
    files = sorted(folder.glob("*/*"))
    return files, [file.parent.name for file in files]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels_and_labels(form):
    domain = domain_of(FORMS[form](), "source")
    assert np.array_equal([decode(domain.image(i)) for i in range(6)], PIXELS)
    assert (domain.labels.tolist(), domain.classes) == (LABELS, ("0", "1", "2"))
    assert len(domain_of(FORMS[form](), "target", labelled=False)) == 6


def test_16_bits_keep_their_values():
    domain = domain_of(PIXELS[..., 0].astype(np.uint16) * 10, "target", labelled=False)
    assert np.array_equal(decode(domain.image(1), value_range=(0, 2550)), PIXELS[1, ..., 0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PIXELS, "needs a label for each image"),
        ((PIXELS, LABELS[1:]), "6 images and 5 labels"),
        ((PIXELS / 7, LABELS), "floats from 0 to 1"),
        ((np.ones((6, 64)), LABELS), "use AdaptedClassifier"),
        ((PIXELS, [np.nan] * 6), "missing"),
        (TensorDataset(TENSOR, torch.eye(6)), "not 6 values"),
    ],
)
def test_faulty_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        domain_of(data, "source")


def test_a_run_on_memory_matches_one_on_files(run, photos, tmp_path):
    source = Subset(ImageFolder(photos / "source", ToTensor()), range(60))
    target = np.stack([Image.open(file) for file in files_of(photos / "target")[0]])
    model = adapt(source, target, tmp_path / "run", quiet=True).model
    assert model.classes == CLASSES
    wanted = run.model.probabilities(files_of(photos / "target")[0])
    torch.testing.assert_close(model.probabilities(target), wanted, atol=0.02, rtol=0)
    assert len(model.predict(target[0])) == len(model.predict(TENSOR[0])) == 1
    assert len(model.predict(source)) == 60
    standardised = ImageFolder(photos / "source", Compose([ToTensor(), Normalize(0.5, 0.5)]))
    with pytest.raises(ValueError, match="Normalize"):
        adapt(standardised, target, tmp_path / "other")


def test_a_notebook_shows_the_verdict_and_the_candidates(run):
    page = run._repr_html_()
    assert run.metrics["verdict"]["text"] in page
    assert "<td>probe</td>" in page
    assert f"{run.metrics['accuracy']:.1%}" in page
    assert "<i>" not in page


@parametrize_with_checks([AdaptedClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimator_gives_the_commands_answers(run, photos):
    saved = SavedRun.load(run.path)
    rows, names = saved.candidates["auto"].embeddings, np.array(CLASSES)[saved.labels("source")]
    model = AdaptedClassifier("siglip2").fit(rows["source"], names, X_target=rows["target"])
    wanted = run.model.head(rows["test"]).exp()
    np.testing.assert_allclose(model.predict_proba(rows["test"]), wanted, atol=1e-4)

    new, _ = files_of(photos / "test")
    model = AdaptedClassifier().fit(*files_of(photos / "source"), X_target=photos / "target")
    np.testing.assert_allclose(model.predict_proba(new), run.model.probabilities(new), atol=1e-4)
    assert [*model.predict(new)] == [label for label, _ in run.model.predict(new)]


def test_the_target_passes_through_a_pipeline():
    random, y = np.random.default_rng(0), np.arange(150) % 3
    old, new = np.eye(16)[y] + random.normal(0, 0.2, (2, 150, 16))
    new[:, 0] += 2
    plain = make_pipeline(PCA(8), AdaptedClassifier()).fit(old, y)
    marked = make_pipeline(PCA(8), AdaptedClassifier(unlabelled=-1))
    marked.fit(np.vstack([old, new]), [*y, *[-1] * 150])
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("pca", PCA(8)), ("adapt", AdaptedClassifier())]
        routed = Pipeline(steps, transform_input=["X_target"]).fit(old, y, X_target=new)
    assert plain.score(new, y) < 0.5
    assert min(marked.score(new, y), routed.score(new, y)) > 0.8
