import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.providers.card.calibration import check_calibration


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_the_true_model_passes_and_a_missing_curve_fails(simulated, family):
    sound = check_calibration(simulated(family, 8_000, coef_sd=0.02))
    assert sound.passed
    assert sound.table["size"].tolist() == [800] * 10
    curved = simulated(family, 8_000, coef_sd=0.02, distort=lambda x: 0.8 * np.cos(2 * x))
    assert not check_calibration(curved).passed


def test_overdispersed_counts_put_a_caution_on_the_card(fitted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"site": np.arange(400) % 10, "falls": rng.negative_binomial(2, 0.25, 400)}
    )
    card = bm.report_card(*fitted("falls ~ 1", table, 200, family="poisson"), outcome="adverse")
    assert card.calibration.excess_dispersion == pytest.approx(4, abs=1.3)  # 3 standard errors
    assert "too confident" in card._repr_html_()
