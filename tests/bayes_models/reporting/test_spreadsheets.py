import pandas as pd

from bayes_models.reporting.spreadsheets import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-b", "@c", " =d", "e;=f", "St-Jean, Liège", "030001"]
    table = pd.DataFrame({"=x": -1.5, "note": "=2"}, index=pd.Index(names, name="site"))
    write_csv(table, tmp_path / "table.csv")
    read = pd.read_csv(tmp_path / "table.csv", index_col="site")
    assert read.index.tolist() == ["'=1+1", "'+a", "'-b", "'@c", "' =d", "e;'=f", *names[-2:]]
    assert read.iloc[0].to_dict() == {"'=x": -1.5, "note": "'=2"}
