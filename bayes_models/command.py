"""The ``bayes-models`` command.

Slow imports wait inside the functions, so that help and most mistakes are answered at once.
"""

import argparse
import io
import math
import re
import shutil
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import bayes_models as bm
import inference
from bayes_models.files.arguments import add_file_options, file_options
from bayes_models.files.outputs import check_outputs
from bayes_models.files.request import Request

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm

    from bayes_models.providers.card.result import ReportCard
    from bayes_models.providers.specification import ProviderSpecification

MISTAKE = 2
INTERRUPTED = 130
LOSSES = {"zero-one": "ZeroOne", "absolute": "Absolute", "squared": "Squared", "linex": "Linex"}
EXAMPLE = """example:
  bayes-models report-card stays.csv --formula 'died ~ age + C(admission)' \\
      --provider hospital --outcome adverse --out card.html"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    arguments = _parser().parse_args(argv)
    try:
        with _noticing_ctrl_c() as pressed:
            _report_card(arguments, pressed)
    except ValueError as error:
        _say(f"Error: {_as_flags(str(error), arguments)}")
        return MISTAKE
    except OSError as error:
        _say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        return MISTAKE
    except KeyboardInterrupt:
        _say("Interrupted.")
        return INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bayes-models", description="Bayesian models from a file.")
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "report-card",
        help="compare hospitals or other providers",
        description="Compare hospitals or other providers, and write an HTML report card.",
        usage="%(prog)s FILE --formula F --provider COLUMN --outcome KIND --out FILE [options]",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = command.add_argument_group("required").add_argument
    add("file", metavar="FILE", type=Path, help="a CSV, Excel or Parquet file")
    add("--formula", required=True, help="'outcome ~ covariates', or 'outcome ~ 1' for none")
    add("--provider", required=True, metavar="COLUMN", help="identifies the providers")
    kinds = ["adverse", "favourable"]
    add("--outcome", required=True, choices=kinds, help="whether more of it is bad or good")
    add("--out", required=True, metavar="FILE", type=Path, help="the HTML page to write")
    _add_model_options(command)
    _add_decision_options(command)
    add_file_options(command)
    add = command.add_argument_group("sampling and export").add_argument
    add("--seed", type=_whole(0), default=1, help="of the random numbers (default: 1)")
    add("--draws", type=_whole(10), help="in each of four chains (default: until converged)")
    add("--csv", metavar="FILE", type=Path, help="also write the card's table")
    return parser


def _add_model_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("model").add_argument
    add("--trials", metavar="COLUMN", help="cases, if the outcome counts events among them")
    add("--expected", metavar="COLUMN", help="the expected number of events")
    add("--expected-percent", metavar="COLUMN", help="expected events per 100 of --trials")
    add("--exposure", metavar="COLUMN", help="time at risk, for a Poisson outcome")
    add("--offset", metavar="COLUMN", help="added to the linear predictor as it is")
    add("--family", choices=["binomial", "poisson", "gaussian"], help="(default: from the data)")
    add("--event", metavar="VALUE", help="the outcome that counts as 1, unless 0/1 or yes/no")
    add("--effects", choices=["dirichlet", "normal"], default="dirichlet", help="of providers")
    add("--priors", choices=["default", "guglielmi"], help="guglielmi: those of the paper")
    add("--missing", choices=["error", "drop"], default="error", help="rows with missing cells")


def _add_decision_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "decision", "By default: flag at P(worse than the median provider) >= 0.95."
    )
    add, standard = group.add_argument, group.add_mutually_exclusive_group().add_argument
    positive = _number("a positive number", lambda value: value > 0)
    add("--loss", choices=LOSSES, help="flag where that has the lower expected loss")
    add("--linex-a", metavar="A", type=_number("a number other than 0", bool), help="(default: -1)")
    add("--cost-ratio", metavar="K", type=positive, help="cost of a miss over a false flag")
    margin = _number("a number from 0 up", lambda value: value >= 0)
    add("--margin", type=margin, help="how much worse counts as worse, on the link scale")
    standard("--target-rate", metavar="RATE", type=_number(), help="compare with this, as in 0.03")
    standard("--threshold", type=_number(), help="compare with this value on the link scale")


def _number(
    wanted: str = "a number", accept: Callable[[Any], bool] = math.isfinite, kind: type = float
) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if math.isfinite(value := kind(text)) and accept(value):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return convert


def _whole(least: int) -> Callable[[str], Any]:
    return _number(f"a whole number from {least} up", lambda value: value >= least, int)


@contextmanager
def _noticing_ctrl_c() -> Iterator[threading.Event]:
    """Remember Ctrl-C, which the sampler absorbs and a compiler's callbacks can swallow."""
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        pressed.set()
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield pressed
    except Exception:
        if pressed.is_set():  # libraries wrap the interruption in errors of their own
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous)


def _report_card(arguments: argparse.Namespace, ctrl_c: threading.Event) -> None:
    _check(arguments)
    model = _declare(arguments, _read(arguments))
    decision = _decision(arguments)
    _check_target(arguments.target_rate, model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", inference.ConvergenceWarning)  # said below, last of all
        post = inference.sample(
            model, draws=arguments.draws, random_seed=arguments.seed, progressbar=True
        )
        if post.attrs.get("interrupted"):
            raise KeyboardInterrupt
        card = bm.report_card(model, post, **decision)
        if ctrl_c.is_set():
            raise KeyboardInterrupt
        card.to_html(arguments.out)
        if arguments.csv:
            card.to_csv(arguments.csv)
    _print_findings(card)
    print("Wrote", " and ".join(map(str, filter(None, (arguments.out, arguments.csv)))))
    if not post.attrs["converged"]:
        advice = "Leave out --draws, or raise it" if arguments.draws else "Try a large --draws"
        _say(
            "Warning: the sampler did not converge, so do not rely on this card. "
            f"{' '.join(post.attrs['problems'].splitlines())} {advice}."
        )


def _print_findings(card: "ReportCard") -> None:
    from bayes_models.providers.card import wording

    for paragraph in wording.answer(card).paragraphs:
        print(textwrap.fill(paragraph, shutil.get_terminal_size().columns))


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.file.exists() or arguments.file.is_dir():
        raise ValueError(f"There is no file {arguments.file}.")
    outputs = {"--out": arguments.out, "--csv": arguments.csv}
    check_outputs(arguments.file, {option: path for option, path in outputs.items() if path})
    if arguments.out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--out {arguments.out} must end in .html. For the table, add --csv FILE.")
    if arguments.csv and arguments.csv.suffix.lower() not in (".csv", ".txt"):
        raise ValueError(f"--csv {arguments.csv} must end in .csv.")
    if arguments.linex_a is not None and arguments.loss != "linex":
        raise ValueError("--linex-a needs --loss linex.")
    if arguments.expected_percent and (arguments.expected or not arguments.trials):
        raise ValueError("--expected-percent needs --trials, and replaces --expected.")


def _read(arguments: argparse.Namespace) -> "pd.DataFrame":
    from bayes_models.files.expected import expected_from_percent, scale_warning
    from bayes_models.files.formula import formula_columns
    from bayes_models.files.table import read_table
    from bayes_models.files.totals import refuse_totals

    names, categories, every_column, subtracted = formula_columns(arguments.formula)
    sizes = [name for name in (arguments.trials, arguments.expected, arguments.exposure) if name]
    columns = (*names, *sizes, *filter(None, (arguments.offset, arguments.expected_percent)))
    request = Request(
        arguments.provider, columns, categories, every_column, subtracted, **file_options(arguments)
    )
    table, notes = read_table(arguments.file, request)
    refuse_totals(table, arguments.provider, [*names[:1], *sizes])
    providers = table[arguments.provider].dropna()
    if sizes and len(names) == 1 and not every_column and not providers.is_unique:
        notes.append(
            "Some providers have several rows, and these are pooled. If the file holds several "
            "measures or periods, choose one with --where."
        )
    if arguments.expected_percent:
        table[arguments.expected_percent] = expected_from_percent(
            table[arguments.expected_percent], table[arguments.trials]
        )
    if expected := arguments.expected or arguments.expected_percent:
        notes += scale_warning(table[names[0]], table[expected])
    _say(f"Read {len(table):,} rows of {providers.nunique():,} providers from {arguments.file}.")
    for note in notes:
        _say(f"Note: {note}")
    return table


def _declare(arguments: argparse.Namespace, table: "pd.DataFrame") -> "pm.Model":
    names = ("provider", "trials", "exposure", "offset", "family", "event", "effects", "missing")
    options = {name: getattr(arguments, name) for name in names}
    options["expected"] = arguments.expected or arguments.expected_percent
    priors = bm.ProviderPriors.guglielmi() if arguments.priors == "guglielmi" else None
    return bm.provider_model(arguments.formula, table, priors=priors, **options)


def _decision(arguments: argparse.Namespace) -> dict[str, Any]:
    """The given options of the card, which owns their defaults."""
    names = ("outcome", "cost_ratio", "margin", "target_rate", "threshold")
    options = {name: getattr(arguments, name) for name in names}
    if arguments.loss:
        shape = {} if arguments.linex_a is None else {"a": arguments.linex_a}
        options["loss"] = getattr(inference, LOSSES[arguments.loss])(**shape)
    return {name: value for name, value in options.items() if value is not None}


def _check_target(rate: float | None, model: "pm.Model") -> None:
    """The card makes the same check, but only after sampling."""
    from bayes_models.providers.card.benchmarks import check_target_rate
    from inference.sampling.contract import find_specification

    if rate is not None:
        specification = cast("ProviderSpecification", find_specification(model))
        check_target_rate(rate, specification.data.family)


def _as_flags(message: str, arguments: argparse.Namespace) -> str:
    """Rewrite the library's `missing="drop"` as --missing drop."""

    def flag(keyword: re.Match[str]) -> str:
        name, equals, value = keyword.groups()
        if name not in vars(arguments) or not (equals or "_" in name):
            return keyword[0]
        return f"--{name.replace('_', '-')} {value.strip('"')}".rstrip()

    return re.sub(r"`([a-z_]+)(=?)([^`]*)`", flag, message)


def _say(message: str) -> None:
    print(message, file=sys.stderr)
