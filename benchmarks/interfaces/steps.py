"""The stopwatch, and the steps that most cases share."""

import importlib
import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import bayes_models as bm
import inference
from benchmarks import harness

QUIET = {"random_seed": 1, "progressbar": False}


class Case(NamedTuple):
    """``run(step, size, rng)`` does the work. With `pairs`, that grows as the size squared."""

    run: Callable[..., None]
    size: int
    unit: str = "rows"
    pairs: bool = False


class Steps:
    """CPU seconds and peak memory by step. Calling it runs and times one step."""

    def __init__(self, loading):
        self.seconds, self.megabytes = {"import": loading}, {"import": harness.peak_megabytes()}

    def __call__(self, name, function, *arguments, **options):
        result, self.seconds[name] = harness.cpu_seconds(partial(function, *arguments, **options))
        self.megabytes[name] = harness.peak_megabytes()
        return result

    def fit(self, builder, *arguments, **options):
        import xarray as xr

        model = self("build", builder, *arguments, **options)
        post = self("sample", inference.sample, model, **QUIET)
        self("save", post.to_netcdf, "post.nc")
        self("reopen", xr.load_datatree, "post.nc")
        # Verdicts are remembered, and someone who reopens a file starts without them.
        importlib.import_module("inference.diagnostics.mixing").of_quantity.cache_clear()
        self("diagnose", lambda: repr(inference.diagnose(model, post)))
        return model, post

    def read(self, result, *names):
        """Read attributes that are computed on demand."""
        self(", ".join(names), lambda: [getattr(result, name) for name in names])

    def plot(self, function, *arguments):
        def render():
            import matplotlib.pyplot as plt

            function(*arguments)
            plt.savefig(io.BytesIO())
            plt.close("all")

        self(function.__qualname__, render)

    def show(self, result, *plots):
        """Show a result as text and in a notebook, write any page, and render each plot."""
        kind = type(result).__name__
        self(f"{kind}, printed", lambda: (repr(result), result._repr_html_()))
        if hasattr(result, "to_html"):
            self(f"{kind}.to_html", result.to_html, "page.html")
        for name in plots:
            self.plot(getattr(result, name))

    def score(self, model, post, evidence=False):
        self("log_likelihood", bm.log_likelihood, model, post, draws=250)
        fit = [model, post, self("loo", inference.loo, model, post, **QUIET)]
        if evidence:
            fit.append(self("evidence", inference.evidence, model, post))
        given = ["loo", "evidence"] if evidence else ["loo"]
        self("compare, given those", inference.compare, {"only": fit}, criteria=given, **QUIET)
