import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayes_models as bm
import inference
from bayes_models.command import main

TABLE = pd.DataFrame(
    {
        "site": [f"0300{number:02}" for number in range(8)],
        "cases": [400, 350, 420, 380, 500, 300, 450, 410],
        "deaths": [20, 17, 22, 18, 26, 15, 21, 90],
        "risk": [5.0, 5.5, 4.5, 5.0, 6.0, 5.0, 4.0, 5.25],
    }
)
COMMAND = ["report-card", "sites.csv", "--formula", "deaths ~ 1", "--provider", "site"]
COMMAND += ["--trials", "cases", "--outcome", "adverse", "--out", "card.html"]
EARLIER = "last year's card"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds a table and an earlier card."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("sites.csv", index=False)
    Path("card.html").write_text(EARLIER)

    def run(*options, file="sites.csv"):
        try:
            status = main([COMMAND[0], str(file), *COMMAND[2:], *options])
        except SystemExit as exit:
            status = exit.code
        run.printed, said = capsys.readouterr()
        return status, said

    return run


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(inference, "sample", lambda *_, **__: pytest.fail("sampling began"))


@pytest.mark.parametrize(("command", "shown"), [([], "report-card"), (["report-card"], "--where")])
def test_help_imports_nothing_slow(command, shown):
    script = (
        "import sys; from bayes_models.command import main\n"
        f"try: main({[*command, '--help']})\n"
        "finally: assert not {'numpy', 'pandas', 'pymc'} & sys.modules.keys()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert shown in result.stdout


def test_every_format_gives_the_card_of_the_python_call(run):
    model = bm.provider_model("deaths ~ 1", TABLE, provider="site", trials="cases")
    post = inference.sample(model, random_seed=1, progressbar=False)
    card = bm.report_card(model, post, outcome="adverse")
    card.to_csv("python.csv")
    assert card.table.index[card.table["flagged"]].tolist() == ["030007"]

    TABLE.to_csv("german.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    TABLE.to_excel("sites.xlsx", startrow=2, index=False)
    TABLE.to_parquet("sites.parquet")
    for file in ("german.csv", "sites.xlsx", "sites.parquet"):
        status, said = run("--csv", "card.csv", file=file)
        assert status == 0, said
        assert "Warning" not in said
        assert "Flagged: provider 030007." in run.printed
        assert Path("card.csv").read_bytes() == Path("python.csv").read_bytes()
    assert "030007" in Path("card.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_options_reach_the_library_and_a_short_run_is_called_unconverged(run):
    model = bm.provider_model(
        "deaths ~ 1",
        TABLE.assign(risk=TABLE["risk"] / 100 * TABLE["cases"]),
        provider="site",
        trials="cases",
        expected="risk",
        effects="normal",
        priors=bm.ProviderPriors.guglielmi(),
    )
    post = inference.sample(model, draws=50, random_seed=7, progressbar=False)
    decision = {
        "loss": inference.Linex(a=-0.5),
        "cost_ratio": 2,
        "margin": 0.1,
        "target_rate": 0.06,
    }
    bm.report_card(model, post, outcome="favourable", **decision).to_csv("python.csv")

    options = (
        "--expected-percent risk --effects normal --priors guglielmi --draws 50 --seed 7 --loss "
        "linex --linex-a -0.5 --cost-ratio 2 --margin 0.1 --target-rate 0.06 --outcome favourable"
    )
    status, said = run(*options.split(), "--csv", "card.csv")
    assert status == 0
    assert Path("card.csv").read_bytes() == Path("python.csv").read_bytes()
    assert "did not converge" in said.splitlines()[-1]


MISTAKES = [
    ("--out sites.csv", "also the input file"),
    ("--csv ./sites.csv", "also the input file"),
    ("--csv card.html", "also --out"),
    ("--out absent/card.html", "no folder"),
    ("--out .", "is a folder"),
    ("--out other.xlsx", "must end in .html"),
    ("--csv other.xlsx", "must end in .csv"),
    ("--cost-ratio 0", "positive number"),
    ("--margin nan", "from 0 up"),
    ("--seed -1", "whole number"),
    ("--target-rate 3", "--target-rate"),
    ("--target-rate 0.1 --threshold 0", "not allowed with"),
    ("--linex-a 1", "needs --loss linex"),
    ("--expected risk --expected-percent risk", "replaces --expected"),
    ("--expected-percent cases", "not a percentage in lines 2, 3"),
    ("--encoding windows", "not an encoding"),
    ("--separator ;;", "one character"),
    ("--skip-lines 5-2", "line numbers"),
    ("--where cases>=5", "COLUMN=VALUE"),
    ("--where site=030001", "only one provider"),
    ("--provider sight", "Did you mean 'site'"),
    ("--formula deaths~unknown(risk)", "formula"),
    ("--trials risk", "not a whole number in lines 3, 4"),
    ("--family gaussian", "--trials makes the outcome binomial, not --family gaussian."),
    ("--missing-value 90", "(line 9). Fill them in, or leave those rows out with --missing drop."),
]


@pytest.mark.parametrize(("options", "message"), MISTAKES)
def test_mistakes_are_named_before_sampling(run, no_sampling, options, message):
    table = Path("sites.csv").read_bytes()
    status, said = run(*options.split())
    assert status == 2
    assert message in said
    assert Path("card.html").read_text() == EARLIER
    assert Path("sites.csv").read_bytes() == table
    assert len(list(Path().iterdir())) == 2


def test_the_input_is_protected_under_another_name(run, no_sampling):
    Path("link.csv").symlink_to("sites.csv")
    assert "also the input file" in run("--csv", "link.csv")[1]


def test_a_missing_file(run):
    assert run(file="absent.csv") == (2, "Error: There is no file absent.csv.\n")


def test_notes_on_doubtful_input(run):
    pd.concat([TABLE, TABLE[:3]]).to_csv("sites.csv", index=False)
    options = "--expected risk --missing-value 90 --missing drop --family gaussian"
    _, said = run(*options.split())
    assert "several rows" in said
    assert "198 events against 50.0 expected" in said


@pytest.mark.parametrize("moment", ["sampling", "swallowed", "wrapped"])
def test_ctrl_c_writes_no_card(run, monkeypatch, moment):
    sample = inference.sample

    def interrupted(model, **options):
        post = sample(model, **options)
        if moment == "sampling":
            post.attrs["interrupted"] = 1
            return post
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            if moment == "wrapped":
                raise SystemError from error
        return post

    monkeypatch.setattr(inference, "sample", interrupted)
    status, said = run("--draws", "20")
    assert (status, said.splitlines()[-1]) == (130, "Interrupted.")
    assert Path("card.html").read_text() == EARLIER


NEW_YORK = [
    *("--formula", "`Number of Deaths` ~ 1", "--provider", "Facility ID"),
    *("--trials", "Number of Cases", "--expected-percent", "Expected Mortality Rate"),
    *("--where", "Procedure=CABG", "--where", "Year of Hospital Discharge=2019"),
]


def test_new_york(run, public_data):
    file = public_data / "ny_cardiac_by_hospital.csv"
    assert "--where 'Facility ID!=0000'" in run(*NEW_YORK, file=file)[1]
    status, said = run(*NEW_YORK, "--where", "Facility ID!=0", "--csv", "card.csv", file=file)
    assert status == 0, said
    card = pd.read_csv("card.csv", index_col=0)
    state = pd.read_csv(file, index_col=0).query("Procedure == 'CABG'")
    state = state[state["Year of Hospital Discharge"] == "2019"]
    high = state.index[state["Comparison Results"].str.contains("higher")]
    assert len(card) == 36
    assert set(card["prob_worse"].nlargest(2).index) == set(high)


def test_suppressed_counts_stop_the_command(run, no_sampling, public_data):
    options = [
        *("--formula", "`Number of Readmissions` ~ 1", "--provider", "Facility ID"),
        *("--trials", "Number of Discharges", "--where", "Measure Name=READM-30-CABG-HRRP"),
    ]
    file = public_data / "cms_hrrp_fy2025.csv"
    assert "--missing-value 'Too Few to Report'" in run(*options, file=file)[1]
    assert "--missing drop" in run(*options, "--missing-value", "Too Few to Report", file=file)[1]


def test_a_folder_that_cannot_be_written(run, no_sampling, monkeypatch):
    def denied(**_):  # permission bits do not stop root, who runs the tests in CI
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("bayes_models.files.outputs.tempfile.TemporaryFile", denied)
    status, said = run()
    assert status == 2
    assert "--out card.html: cannot write in" in said


def test_a_column_that_the_formula_subtracts_may_hold_anything(run):
    TABLE.assign(Share="5%", remark=["1", "see note"] * 4).to_csv("sites.csv", index=False)
    status, said = run("--formula", "deaths ~ . - share - remark", "--where", "remark!=1")
    assert (status, "Read 4 rows" in said) == (0, True)
    assert "Did you mean 'remark'" in run("--formula", "deaths ~ . - remrak")[1]
