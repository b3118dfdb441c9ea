"""Bayesian models that one call declares as a ``pm.Model``, with their summaries.

Declare a model, draw its posterior with ``post = inference.sample(model)``, and pass both to the
summary, as in ``clusters(model, post)``. ``help`` on each name gives an example.

=======================  =======================  ==============
To                       Declare                  Summarise with
=======================  =======================  ==============
compare hospitals        provider_model           report_card
select predictors        selection_model          model_space
cluster or classify      mixture_model            clusters
find regimes in series   hidden_markov_model      decode
learn a graph            graph_model              edges, factors
link two files           linkage_model            links
=======================  =======================  ==============

``predict`` takes new rows, ``impute`` fills blanks, and ``grid`` compares numbers of clusters or
states. Mixtures and hidden Markov models give their columns families, such as ``Gaussian``.
"""

import lazy_loader

# Names load on first use, from the list in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
