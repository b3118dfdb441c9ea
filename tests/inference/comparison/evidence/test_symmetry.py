import numpy as np
import pymc as pm
import pytest

import inference
from tests.inference.comparison.evidence.cases import assert_evidence, tree
from tests.poisson_paths import TinyMixture


@pytest.mark.parametrize("counts", [[0, 1, 0, 30, 34, 95], [2, 3, 3, 4, 6, 7]], ids=["far", "near"])
@pytest.mark.parametrize("labels", ["mixed", "sorted"])
def test_a_hand_written_mixture_counts_every_mode(counts, labels):
    with pm.Model() as model:
        weight, rate = pm.Dirichlet("weight", np.ones(3)), pm.Gamma("rate", 2, 0.1, shape=3)
        pm.Normal("bystander", shape=3)
        pm.Mixture("y", weight, pm.Poisson.dist(rate), observed=counts)
    rng, case = np.random.default_rng(0), TinyMixture(counts, 3, 2, 0.1)
    weight, rate = case.draws(rng, (4, 500))
    if labels == "sorted":
        weight, rate = np.take_along_axis(weight, rate.argsort(), -1), np.sort(rate)
    post = tree(weight=weight, rate=rate, bystander=rng.normal(size=(4, 500, 3)))
    found = inference.evidence(model, post)
    assert_evidence(found, case.log_evidence)
    assert found.notes == ("Counts all 3! orders of the labels of 'weight', 'rate'.",)
