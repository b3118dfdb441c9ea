"""What the kernels read and change. Column 0 is the intercept; the basis follows it."""

from typing import NamedTuple

from bayes_models.selection.model_rules import ModelRules
from inference.arrays import Bools, Floats, Ints

# Entries of `NonlocalState.scales`. TAU is the kernel's variance over the noise's.
TAU, NOISE = 0, 1
# Entries of `NonlocalState.sizes`.
MEMBERS, COLUMNS = 0, 1
# Entries of `NonlocalState.moves`, and of `accepted`.
COLLAPSED, DIRECT, APPROXIMATE = 0, 1, 2


class NonlocalTerms(NamedTuple):
    """The prior. Term t has the columns ``starts[t]:starts[t + 1]``.

    `fixed` lists the columns in every model. A term's `companions`, which may enter and leave
    with it, are ``companions[companion_starts[t]:companion_starts[t + 1]]``. `dispersion_scale`
    is that of τ's inverse gamma prior, or 0 if τ is fixed, and `noise_scale` the noise's.
    """

    rules: ModelRules
    kind: int
    gap: float
    noise_scale: float
    dispersion_scale: float
    starts: Ints
    term_of: Ints
    log_constant: Floats
    fixed: Ints
    companion_starts: Ints
    companions: Ints
    max_columns: int


class NonlocalDesign(NamedTuple):
    """`columns` is columns × rows; for probit, rows of class 0 have their signs changed.

    `gram` holds the columns' inner products, or is empty if they are too many. `probe` holds
    their products with a random vector, or is empty if no set of columns is collinear.
    """

    columns: Floats
    gram: Floats
    probe: Floats
    outcome_squares: float
    probit: bool


class NonlocalState(NamedTuple):
    """One chain.

    `members` lists the included terms that are not forced, and `order` the included columns.
    `coef` is by column, and zero where excluded. `linear` holds the columns' products with the
    outcome, or with the latent outcome. `suspect` marks the terms seen in a collinear set.
    """

    included: Bools
    coef: Floats
    scales: Floats
    members: Ints
    order: Ints
    sizes: Ints
    linear: Floats
    suspect: Bools
    changes: Ints


class NonlocalTuning(NamedTuple):
    """Fixed after warm-up. Terms are proposed by drawing from `deck`, with `log_chance` each.

    The approximate log-likelihood is ``linear′θ − θ′ gram θ / 2``.
    """

    deck: Ints
    log_chance: Floats
    moves: Ints
    accepted: Ints
    gram: Floats
    linear: Floats


class NonlocalFactor(NamedTuple):
    """Work space for a Gaussian likelihood, by position in `order`.

    Under the normal kernel the coefficients θ have precision LL′, with L in `lower`, and
    `whitened` = L′θ is standard normal about `centre`.
    """

    lower: Floats
    centre: Floats
    whitened: Floats
    trial: Floats
    other: Floats


class NonlocalScratch(NamedTuple):
    """Work space by row, by column, for the test of rank, and to take back a block of moves."""

    margin: Floats
    trial_margin: Floats
    by_column: Floats
    probed: Floats
    span: Floats
    span_columns: Ints
    span_vector: Floats
    saved_coef: Floats
    saved_included: Bools
