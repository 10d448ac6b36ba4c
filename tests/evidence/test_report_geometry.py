import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness

from da_adapt.report.charts import Series, chart, ticks
from da_adapt.report.summary import verdict_scale
from da_adapt.report.tsne import tsne, turned_towards


def test_tsne_keeps_neighbours_as_well_as_scikit_learns():
    points = torch.from_numpy(load_digits().data[:250])
    reference = TSNE(perplexity=20, random_state=0).fit_transform(points.numpy())
    ours, theirs = (trustworthiness(points.numpy(), y) for y in (tsne(points).numpy(), reference))
    assert ours > theirs - 0.005


@pytest.mark.parametrize(
    "points", [torch.eye(2), torch.ones(30, 4), torch.arange(5.0)[:, None], torch.eye(4).log()]
)
def test_tsne_lays_out_degenerate_embeddings(points):
    layout = tsne(points)
    assert layout.shape == (len(points), 2)
    assert layout.norm(dim=1).max() <= 1.001


def test_a_mirrored_map_is_turned_back():
    layout = torch.tensor([[1.0, 0], [0, 2], [-1, -2]])
    torch.testing.assert_close(
        turned_towards(layout.flip(1) * torch.tensor([1, -1]), layout), layout
    )


def test_a_chart_puts_values_on_its_axes():
    made = chart("", "", [Series("loss", "", [(0, 2.0), (100, -1.0)])])
    x, y = ({text: at for at, text in axis} for axis in (made.x_ticks, made.y_ticks))
    assert made.lines[0][1] == f"M{x['0']} {y['2']}L{x['100']} {y['-1']}h0"
    assert y["2"] < y["-1"]
    assert ticks(0, 0)[-1] == 1


def test_the_verdicts_scale_has_no_change_in_its_middle():
    scale = verdict_scale({"difference": 0.02, "interval": [0, 0.04]})
    places = {text: at for at, text in scale.ticks}
    assert (scale.low, scale.estimate, scale.high) == (50, places["+2"], places["+4"])
