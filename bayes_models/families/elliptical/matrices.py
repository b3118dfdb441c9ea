"""Factors of positive definite matrices that rounding may have made singular."""

import numpy as np

from inference.arrays import Floats


def cholesky(matrices: Floats) -> Floats:
    """As NumPy's. A very far outlier can wipe out a pivot; the diagonal is then raised a little."""
    for lift in [0.0, 1e-15, 1e-13, 1e-11]:
        try:
            return np.linalg.cholesky(matrices * (1 + lift * np.eye(matrices.shape[-1])))
        except np.linalg.LinAlgError:
            continue
    raise ValueError("A precision matrix in the posterior is not positive definite.")


def lower_root(matrices: Floats) -> Floats:
    """The lower triangle W of each matrix W′W."""
    return cholesky(matrices[..., ::-1, ::-1])[..., ::-1, ::-1].mT
