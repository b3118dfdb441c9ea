"""Simulated tables that no other benchmark uses."""

import numpy as np
import pandas as pd

COLUMNS = list("abcd")


def patients(rows, rng, each=80):
    """About `each` patients at a site, with an outcome of every kind."""
    site = rng.integers(rows // each, size=rows)
    effect = rng.choice([-0.5, 0, 0.6], rows // each)[site]
    age, ward = rng.normal(size=rows), rng.integers(3, size=rows)
    risk = -1.5 + effect + 0.6 * age + 0.3 * ward
    table = {"died": 1 * (rng.logistic(risk) > 0), "age": age, "ward": ward, "site": site}
    days = rng.uniform(5, 40, rows)
    others = {"days": days, "falls": rng.poisson(days * np.exp(risk)), "pain": rng.normal(risk)}
    return pd.DataFrame(table | others)


def regression(rows, rng, columns):
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    y = x[:, :4] @ [0.7, -0.5, 0.3, 0.1] + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def labels(rows, rng, stay=0.0, count=3):
    """A row keeps the last one's group with probability `stay`."""
    return rng.integers(count, size=rows)[np.cumsum(rng.random(rows) >= stay) - 1]


def blanked(table, rng, share):
    return table.mask(rng.random(table.shape) < share)


def groups(rows, rng, blank=0.0, stay=0.0):
    """Three groups in four columns."""
    centres = 3.0 * np.eye(3, 4)[labels(rows, rng, stay)]
    values = centres + rng.normal(size=(rows, 4)) @ (np.eye(4) + 0.15)
    return blanked(pd.DataFrame(values, columns=COLUMNS), rng, blank)


def graded(rows, rng, blank=0.0, stay=0.0):
    """Three groups in a plane of seven columns: `COLUMNS[:2]`, and five of four levels."""
    centres = np.array([[3, 0, 1, 0, 1, 0, 0], [0, 3, 0, 1, 0, -1, 0], [-1, -1, 0, 0, 0, 0, 0]])
    values = centres[labels(rows, rng, stay)] + rng.normal(size=(rows, 7)) @ (np.eye(7) + 0.1)
    values[:, 2:] = np.digitize(values[:, 2:], [-0.7, 0.2, 1.1])
    return blanked(pd.DataFrame(values, columns=[*COLUMNS[:2], *"pqrst"]), rng, blank)


def ratings(rows, rng, items, stay=0.0):
    """Two groups, with an age and some correlated items of five levels."""
    group = labels(rows, rng, stay, 2)[:, np.newaxis]
    values = rng.normal(group * rng.normal(size=items) + 0.6 * rng.normal(size=(rows, 1)))
    table = pd.DataFrame(np.digitize(values, [-1.2, -0.4, 0.4, 1.2])).add_prefix("item")
    table.insert(0, "age", rng.normal(4 * group[:, 0]))
    return blanked(table, rng, 0.03)


def survey(rows, rng, blank=0.0, stay=0.0):
    """Three groups, in columns of every kind that is not Gaussian."""
    group = labels(rows, rng, stay)
    liking = 1 + rng.binomial(6, 0.2 + 0.3 * group)
    table = {
        "brand": np.array(list("uvwxy"))[(group + rng.geometric(0.7, rows)) % 5],
        "visits": rng.poisson(1 + 4 * group**2),
        "spend": rng.gamma(6, 3.0**group),
        "rating": np.where(rng.random(rows) < 0.8, liking, rng.integers(1, 8, rows)),
        "wind": np.degrees(rng.vonmises(2.0 * group, 5)) % 360,
        "wave": np.degrees(rng.vonmises(1.0 - 2.0 * group, 3)) % 360,
    }
    return blanked(pd.DataFrame(table), rng, blank).assign(age=rng.normal(size=rows))
