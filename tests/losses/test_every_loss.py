"""What every loss promises."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import da_losses
from losses.cases import CASES, draw, gradients

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)

AWKWARD = {
    "one class": lambda x: replace(
        x, source_labels=x.source_labels * 0, target_labels=x.target_labels * 0
    ),
    "no partner": lambda x: replace(x, target_labels=torch.full_like(x.target_labels, 3)),
    "empty mask": lambda x: replace(x, mask=torch.zeros_like(x.mask)),
    "identical rows": lambda x: x.with_rows(x.source * 0 + 0.7, x.target * 0 + 0.7),
    "zeros": lambda x: x.with_rows(x.source * 0, x.target * 0),
    "large rows": lambda x: x.with_rows(x.source * 1e3, x.target * 1e3),
    "one row a domain": lambda x: draw(sources=1, targets=1),
}


def assert_matches_reference(case, inputs):
    value, expected = case.run(inputs), case.run(inputs, case.reference)
    assert_close(value, expected, rtol=1e-9, atol=1e-10)
    assert_close(gradients(value, inputs), gradients(expected, inputs), rtol=1e-8, atol=1e-9)


def test_every_exported_loss_has_a_case():
    exported = {name for name in da_losses.__all__ if name.endswith("_loss")}
    assert exported <= {case.loss.__name__ for case in CASES.values()}


@every_case
def test_value_and_gradient_match_the_slow_loop(case):
    inputs = draw()
    assert case.run(inputs).abs().sum() > 1e-3
    assert_matches_reference(case, inputs)


@pytest.mark.parametrize("name", ["tpn", "tpn-memory", "dsne", "dsne-likelihood", "ccsa"])
@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**16), sources=st.integers(1, 6), targets=st.integers(1, 6))
def test_any_small_batch_matches_the_slow_loop(name, seed, sources, targets):
    assert_matches_reference(CASES[name], draw(seed, sources, targets))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.detaches])
def test_gradcheck(name):
    inputs = draw()
    assert torch.autograd.gradcheck(
        lambda *rows: CASES[name].run(inputs.with_rows(*rows)), inputs.domains, fast_mode=True
    )


@every_case
def test_awkward_batches_stay_finite(case):
    for name, spoil in AWKWARD.items():
        for dtype in (torch.float32, torch.bfloat16):
            inputs = spoil(draw()).to(dtype)
            value = case.run(inputs)
            results = [value, *gradients(value, inputs)]
            assert all(result.isfinite().all() for result in results), (name, dtype)


@every_case
def test_bfloat16_input_under_autocast_is_computed_in_float32(case):
    def widened(argument):
        if isinstance(argument, list):
            return [widened(layer) for layer in argument]
        is_bfloat16 = getattr(argument, "dtype", None) == torch.bfloat16
        return argument.float() if is_bfloat16 else argument

    inputs = draw().to(torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16):
        value = case.run(inputs)
    expected = case.run(inputs, lambda *given, **options: case.loss(*widened([*given]), **options))
    assert value.dtype == torch.float32
    assert_close(value, expected)


COMPILED = {case.loss: name for name, case in reversed(CASES.items())}


@pytest.mark.parametrize("name", [*reversed(COMPILED.values()), "tpn-memory-gaussian"])
def test_compiles_to_one_graph(name):
    case, inputs = CASES[name], draw().to(torch.float32)
    value = case.run(inputs, torch.compile(case.loss, fullgraph=True, backend="aot_eager"))
    expected = case.run(inputs)
    assert_close(value, expected)
    assert_close(gradients(value, inputs), gradients(expected, inputs))


@every_case
def test_an_argument_of_the_wrong_shape_is_refused(case):
    arguments = case.arguments(draw())
    for position, argument in enumerate(arguments):
        if isinstance(argument, torch.Tensor | list):
            wrong = argument[:1] if isinstance(argument, list) else argument[None]
            with pytest.raises(ValueError, match=r"must .*got"):
                case.loss(*arguments[:position], wrong, *arguments[position + 1 :], **case.options)
