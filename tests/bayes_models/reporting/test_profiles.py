import numpy as np
import pandas as pd

import bayes_models as bm
from bayes_models.families.joint import JointFamily
from bayes_models.reporting.profiles import Profiles


def profiles(family, values, codes, counts=None):
    table = pd.DataFrame({"v": values})
    counts = np.ones(len(table)) if counts is None else np.array(counts, float)
    joint = JointFamily((family.bind(table, counts, 2),))
    return Profiles(joint, [str(code) for code in range(max(codes) + 1)], np.array(codes), counts)


def test_groups_are_told_apart_by_level_and_then_by_spread():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], 30_000)
    levels = profiles(bm.Gaussian("v"), rng.normal(10 * codes), codes)
    assert [levels.traits(code) for code in range(3)] == [
        "low “v” (about 0.0)",
        "middling “v” (mostly 8.7 to 11.3)",
        "high “v” (about 20.0)",
    ]
    spreads = profiles(bm.Gaussian("v"), rng.normal(0, 1 + 4 * (codes == 2)), codes // 2)
    assert spreads.traits(1).startswith("widely varying")
    noise = profiles(bm.Gaussian("v"), rng.normal(size=len(codes)), codes)
    assert noise.traits(0) == "no one column sets it apart"


def test_a_dominant_group_is_set_against_the_others_by_weight():
    found = profiles(
        bm.Categorical("v"), ["a", "b", "a", "b", None], [0, 0, 1, 1, 1], [90, 10, 1, 4, 7]
    )
    assert found.traits(0) == "“v” = a (90%, against 20% elsewhere)"
    assert [column.cells for column in found.tables()[0]] == [["v"], ["a"], ["b"]]


def test_directions_around_north_are_not_averaged_to_south():
    angles = [340, 350, 355, 10, 20, 160, 170, 180, 190, 200]
    found = profiles(bm.VonMises("v", degrees=True), angles, [0] * 5 + [1] * 5)
    assert found.traits(0) == "“v” near 355°"
    assert found.tables()[0][1].details == ["340° to 20°"]


def test_a_few_known_cells_do_not_speak_for_their_group():
    values, codes = ["f", None, "f", None, "m"], [0, 0, 1, 1, 2]
    found = profiles(bm.Categorical("v"), values, codes, [2, 98, 40, 60, 100])
    assert found.traits(0) == "no one column sets it apart"
    assert found.traits(1).endswith("in the 40% of rows that have it")
    assert found.tables()[0][1].details == ["100% of rows (98% blank)"]
