"""Tell tumours from normal tissue by 2,000 genes, beside L1 logistic regression, in ten folds.

The data are the 62 samples of Alon et al. (1999): ``AlonDS`` in the R package HiDimDA, saved as a
CSV file with the class in ``grouping`` and raw intensities in the other columns.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from rich.progress import track
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_models as bm
import inference


def read_genes(file: Path) -> pd.DataFrame:
    """Log intensities less each sample's mean, with ``tumour`` as the outcome."""
    table = pd.read_csv(file)
    logs = np.log(table.drop(columns="grouping"))
    tumour = table["grouping"].eq("colonc").rename("tumour")
    return logs.sub(logs.mean(axis=1), axis=0).join(tumour)


def selection(training: pd.DataFrame, test: pd.DataFrame, prior: str, **run: int) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These terms hold identical columns")  # repeated probes
        model = bm.selection_model("tumour ~ .", training, family="probit", prior=prior)
    post = inference.sample(model, random_seed=1, progressbar=False, **run)
    return bm.predict(model, post, test)["mean"].to_numpy()


def lasso(training: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """The penalty is chosen by cross-validation within the training rows."""
    logistic = LogisticRegression(l1_ratio=1, solver="newton-cd")
    search = GridSearchCV(
        make_pipeline(StandardScaler(), logistic),
        {"logisticregression__alpha": np.geomspace(0.03, 30, 7)},
        scoring="neg_log_loss",
    )
    search.fit(training.drop(columns="tumour").to_numpy(), training["tumour"])
    return search.predict_proba(test.drop(columns="tumour").to_numpy())[:, 1]


def cross_validate(genes: pd.DataFrame, priors: list[str]) -> pd.DataFrame:
    """Each sample's probability of being a tumour, by method, from the folds that leave it out."""
    folds = StratifiedKFold(10, shuffle=True, random_state=1).split(genes, genes["tumour"])
    parts = []
    for kept, held in track(folds, "Folds", total=10, transient=True):
        training, test = genes.iloc[kept], genes.iloc[held]
        found = {prior: selection(training, test, prior) for prior in priors}
        parts.append(pd.DataFrame(found | {"L1 logistic": lasso(training, test)}, test.index))
    return pd.concat(parts).sort_index()


def scores(probability: pd.DataFrame, tumour: pd.Series) -> pd.DataFrame:
    correct = (probability > 0.5).eq(tumour, axis=0)
    brier = (probability.sub(tumour, axis=0) ** 2).mean()
    return pd.DataFrame(
        {"accuracy": correct.mean(), "standard error": correct.sem(), "Brier score": brier}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the CSV file")
    parser.add_argument(
        "--priors", nargs="+", choices=["mom", "t-mom", "emom", "normal"], default=["mom"]
    )
    arguments = parser.parse_args()
    if not arguments.file.is_file():
        parser.error(f"there is no file {arguments.file}")
    genes = read_genes(arguments.file)
    table = scores(cross_validate(genes, arguments.priors), genes["tumour"])
    print(table.to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
