"""Sample any PyMC model, check the draws, and turn them into decisions.

``sample`` draws a posterior and ``diagnose`` checks it. ``compare`` weighs models by ``loo`` and
``evidence``. ``decide``, ``discoveries`` and ``bayes_actions`` act on the draws under a loss.
``help`` on each name gives an example.
"""

import lazy_loader

# Names load on first use, from the list in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
