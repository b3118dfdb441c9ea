"""How the time and memory of a report card grow, up to 1,000,000 patients at 3,000 providers."""

import tempfile
from pathlib import Path

import bayes_models as bm
import inference
from benchmarks import harness
from benchmarks.providers import simulated

SIZES = [(10_000, 30), (100_000, 300), (1_000_000, 3000)]


def whole_job(patients, providers):
    """CPU seconds of each step under default settings, and the process's peak memory."""
    small = bm.provider_model("y ~ .", simulated(200, 5, 1, -1, 0), provider="provider")
    post = inference.sample(small, random_seed=0, progressbar=False)  # loads the compiled kernels
    bm.report_card(small, post, outcome="adverse")

    table = simulated(patients, providers, 8, intercept=-2.0, seed=3)
    model, building = harness.cpu_seconds(
        lambda: bm.provider_model("y ~ .", table, provider="provider")
    )
    post, sampling = harness.cpu_seconds(
        lambda: inference.sample(model, random_seed=1, progressbar=False)
    )
    card, summing = harness.cpu_seconds(lambda: bm.report_card(model, post, outcome="adverse"))
    with tempfile.TemporaryDirectory() as folder:
        _, writing = harness.cpu_seconds(lambda: card.to_html(Path(folder, "card.html")))
    sizes, attrs = post.posterior.sizes, post.posterior.attrs
    iterations = sizes["chain"] * (sizes["draw"] * attrs["thin"] + attrs["tuning_steps"])
    return {
        "Patients": f"{patients:,}",
        "Providers": f"{providers:,}",
        "Build": building,
        "Sample": sampling,
        "ms per iteration": 1000 * sampling / iterations,
        "Card and page": summing + writing,
        "Converged": "yes" if post.attrs["converged"] else "no",
        "Peak MB": harness.peak_megabytes(),
    }


def main():
    rows = [harness.in_new_process(whole_job, *size)[0] for size in SIZES]
    harness.print_table("A default report card with 8 covariates: CPU seconds and memory", rows)
