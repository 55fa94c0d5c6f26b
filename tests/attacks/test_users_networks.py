"""Networks as people write them: any head, in-place steps, other dtypes and modes."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rankwise
from rankwise.attacks import fgsm, pgd
from rankwise.bounds import certified_error, empirical_rademacher, generalization_bounds


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


SINGLE_HEADS = {
    "logit": (nn.Identity(), 0),
    "sigmoid": (nn.Sigmoid(), 0.5),
    "squeezed": (Apply(lambda z: z.sigmoid().squeeze(1)), 0.5),
    "by hand": (Apply(lambda z: 1 / (1 + (-z).exp())), 0.5),
    "hard": (nn.Hardsigmoid(), 0.5),
    "tanh": (nn.Tanh(), 0),
}
HEADS = {
    "logits": nn.Identity(),
    "softmax": nn.Softmax(1),
    "log-softmax": nn.LogSoftmax(1),
    "sigmoids": nn.Sigmoid(),
    "by hand": Apply(lambda z: z.log_softmax(1).exp()),
    "relu": nn.ReLU(),
}


def body(seed, outputs, gain=3.0, activation=nn.ReLU):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 8), activation(), nn.Linear(8, outputs))
    x = torch.rand(100, 4)
    with torch.no_grad():
        model[2].weight *= gain
        model[2].bias -= model(x).mean(0)
    return model, x


@settings(max_examples=80)
@given(
    st.integers(0, 2**31),
    st.sampled_from(
        [*(("one", name) for name in SINGLE_HEADS), *(("many", name) for name in HEADS)]
    ),
    st.sampled_from([nn.ReLU, nn.Tanh, nn.ELU, nn.SiLU]),
    st.sampled_from(["inf", 2]),
    st.floats(0, 0.3),
)
def test_no_sample_is_both_certified_and_broken(seed, kind, activation, norm, epsilon):
    single = kind[0] == "one"
    logits, x = body(seed, 1 if single else 3, activation=activation)
    head, threshold = SINGLE_HEADS[kind[1]] if single else (HEADS[kind[1]], None)
    model = nn.Sequential(logits, head)

    def predict(points):
        return (model(points).flatten() > threshold).long() if single else model(points).argmax(1)

    y = predict(x)
    broken = predict(pgd(logits, x, y, epsilon, norm=norm)) != y
    broken |= predict(pgd(model, x, y, epsilon, norm=norm)) != y
    try:
        error = (
            certified_error(model, x[broken], y[broken], epsilon, norm=norm) if broken.any() else 1
        )
    except rankwise.InputError:
        assert kind[1] in ("by hand", "hard")
    else:
        assert error == 1


@pytest.mark.parametrize(
    ("outputs", "head"), [(1, nn.Sigmoid()), (3, nn.Softmax(1)), (3, nn.Sigmoid())]
)
def test_a_squashing_head_gives_the_answers_of_its_logits(outputs, head):
    logits, x = body(0, outputs, gain=3000)  # its probabilities round to 0 and 1
    model, y = nn.Sequential(logits, head), torch.randint(2, (100,))
    assert torch.equal(pgd(model, x, y, 0.1), pgd(logits, x, y, 0.1))
    ours, theirs = (certified_error(each, x, y, 0.01) for each in (model, logits))
    ties = outputs > 1 and isinstance(head, nn.Sigmoid)  # where two of them round to 1
    assert ours >= theirs > 0
    assert ties or ours == theirs


@pytest.mark.parametrize("name", ["by hand", "hard"])
def test_a_probability_from_any_formula_is_attacked_as_one(name):
    logits, x = body(0, 1)
    model, y = nn.Sequential(logits, SINGLE_HEADS[name][0]), (logits(x)[:, 0] > 0).long()
    torch.testing.assert_close(fgsm(model, x, y, 0.1), fgsm(logits, x, y, 0.1))


@pytest.mark.parametrize(
    "mask",
    [
        lambda x: (x * 16).round() / 16,
        lambda x: (x * 16).long() / 16,
        lambda x: 2 * x.detach() - x,  # the right values, and the wrong gradient
    ],
)
def test_masked_gradients_are_warned_of(mask):
    logits, x = body(0, 3)
    model = nn.Sequential(Apply(mask), logits)
    with pytest.warns(UserWarning, match="masked"):
        pgd(model, x, model(x).argmax(1), 0.2, random_start=False)


@pytest.mark.filterwarnings("error")
def test_honest_gradients_are_not():
    model, x = body(0, 3)
    pgd(model, x, model(x).argmax(1), 0.1)


@pytest.mark.parametrize("convert", [torch.tensor, np.array, list])
def test_each_feature_may_have_its_own_range(convert):
    model, x = body(0, 3)
    low, high = [0.0, -1, 0, -1], [1.0, 1, 2, 2]
    y, ends = model(x).argmax(1), (convert(low), convert(high))
    expected = fgsm(model, x, y, 0.5).clamp(torch.tensor(low), torch.tensor(high))
    assert torch.equal(fgsm(model, x, y, 0.5, clip=ends), expected)
    moved = pgd(model, x, y, 0.5, clip=ends)
    assert moved[:, 0].min() == 0 > moved[:, 1].min()
    with pytest.raises(rankwise.InputError, match="sample's shape"):
        fgsm(model, x, y, 0.5, clip=(low[:3], high[:3]))


class InPlace(nn.Module):
    def __init__(self, plain):
        super().__init__()
        self.first, self.last = plain[0], plain[2]

    def forward(self, x):
        h = self.first(x)
        h.relu_()
        return self.last(h)


def answers(model, x, y):
    return [
        pgd(model, x, y, 0.1).sum().item(),
        certified_error(model, x, y, 0.01),
        generalization_bounds(model, x, y, 0).corollary_4_3_1.value,
        empirical_rademacher(model, x, y, 0.1, draws=1, steps=2).value,
    ]


def test_modes_dtypes_and_steps_in_place_change_no_answer():
    model, x = body(0, 3)
    y = model(x).argmax(1)
    usual = pytest.approx(answers(model, x, y), rel=1e-3)
    assert answers(InPlace(model), x, y) == usual
    assert answers(nn.Sequential(model[0], nn.ReLU(inplace=True), model[2]), x, y) == usual
    assert answers(copy.deepcopy(model).double(), x, y) == usual
    assert answers(copy.deepcopy(model).double(), x.double(), y) == usual
    with torch.inference_mode():
        assert answers(model, x.clone(), y.clone()) == usual
        assert answers(copy.deepcopy(model), x.clone(), y.clone()) == usual


def test_a_network_that_changes_its_input_leaves_the_samples_alone():
    model, x = body(0, 3)
    y, kept = model(x).argmax(1), x.clone()
    in_place, pure = (
        nn.Sequential(Apply(f), model) for f in (lambda x: x.mul_(2), lambda x: x * 2)
    )
    assert torch.equal(pgd(in_place, x, y, 0.1), pgd(pure, x, y, 0.1))
    assert torch.equal(x, kept)
