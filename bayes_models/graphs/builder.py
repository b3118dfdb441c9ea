"""``bm.graph_model``: from the user's table to a checked model."""

from collections.abc import Hashable, Iterable, Mapping

import pandas as pd
import pymc as pm

from bayes_models.graphs.data import read_data
from bayes_models.graphs.identification import identified
from bayes_models.graphs.specification import MixedSpecification
from bayes_models.graphs.structure import Pairs, read_structure


def graph_model(
    data: pd.DataFrame,
    *,
    latents: Mapping[str, Iterable[Hashable]] | None = None,
    directed: Pairs = (),
    order: Iterable[Hashable] | None = None,
    bidirected: bool = True,
    required: Pairs = (),
    forbidden: Pairs = (),
    inclusion: float | None = None,
    prior: str | None = None,
) -> pm.Model:
    """Declare a Gaussian acyclic directed mixed graph whose edges are learned.

    Each column is a linear function of its parents and its factors, plus an error. A bi-directed
    edge joins two columns whose errors are correlated.

    Parameters
    ----------
    data
        A numeric column for each variable, 150 at most. Missing cells are modelled.
    latents
        Each factor's name and its indicators. The first indicator's loading is positive.
    directed
        Directed edges that are known, as (parent, child).
    order
        All columns, causes first. Each one's parents are then selected among those before it.
    bidirected
        Whether to learn bi-directed edges. Any that no data could identify are left out.
    required
        Bi-directed edges that are known, as pairs of columns.
    forbidden
        Pairs of columns between which no edge of either kind is learned.
    inclusion
        A fixed prior probability for each learned edge. By default a bi-directed edge has the
        probability ηᵢηⱼ, with each η uniform, and a column's possible parents share a uniform one.
    prior
        With `order` and directed edges alone, on complete data, each column has the exact Bayes
        factors of ``bm.selection_model``. This names them: "zellner-siow" (the default), "g",
        "benchmark", "hyper-g", "intrinsic", "schwarz", "fractional" or "incoherent-fractional".

    Returns
    -------
    pymc.Model
        With ``mean[variable]``, ``error_sd[variable]``, ``n_edges`` and, as the graph requires,
        ``bidirected[pair]``, ``error_correlation[pair]``, ``directed[arrow]``, ``coef[arrow]``,
        ``loading[measure]`` and ``factor_correlation[factor_pair]``. All are in the data's units,
        and zero for an absent edge.

    Examples
    --------
    >>> import bayes_models as bm, pandas as pd
    >>> table = pd.DataFrame({"a": [1, 3, 2, 5, 7], "b": [1, 2, 2, 4, 5], "c": [3, 1, 4, 1, 5]})
    >>> bm.graph_model(table, forbidden=[("a", "c")]).coords["pair"]
    ('a <-> b', 'b <-> c')
    """
    checked = read_data(data, order)
    structure = identified(
        read_structure(
            checked,
            latents=latents,
            directed=directed,
            ordered=order is not None,
            bidirected=bidirected,
            required=required,
            forbidden=forbidden,
            inclusion=inclusion,
        )
    )
    only_arrows = order is not None and not (structure.pair_rule.any() or structure.factors)
    if only_arrows and not checked.blank.any():
        from bayes_models.graphs.ordered import ordered_specification

        return ordered_specification(checked, structure, prior or "zellner-siow").model()
    if prior is not None:
        raise ValueError(
            "`prior=` names exact Bayes factors, which need `order=`, `bidirected=False`, "
            "no latents, no required edges and no missing cells."
        )
    return MixedSpecification(checked, structure).model()
