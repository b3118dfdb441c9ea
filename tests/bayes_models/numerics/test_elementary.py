import numpy as np

from bayes_models.numerics.elementary import exp_into
from inference.compiled import kernel


@kernel()
def exponentials(values, out):
    exp_into(values, out)


def test_exp_is_accurate_and_saturates():
    values = np.concatenate([np.linspace(-708, 709, 100_001), [-1e300, -np.inf, 710, np.inf]])
    out = np.empty_like(values)
    exponentials(values, out)
    np.testing.assert_array_max_ulp(out[:-4], np.exp(values[:-4]), 2)
    assert out[-4:].tolist() == [0, 0, np.inf, np.inf]
