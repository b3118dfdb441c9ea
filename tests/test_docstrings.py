"""The example in each public name's docstring runs, and gives what it shows."""

import doctest
import inspect

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
import inference

PUBLIC = {
    f"{package.__name__}.{name}": value
    for package in (bm, inference)
    for name in package.__all__
    if ">>>" in ((value := getattr(package, name)).__doc__ or "")
}


@pytest.mark.parametrize("name", PUBLIC)
def test_example(name):
    names = vars(inspect.getmodule(PUBLIC[name])) | {"np": np, "pd": pd}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    assert not doctest.DocTestRunner().run(example).failed
