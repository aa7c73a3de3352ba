import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesasym as ba
from tests.regression.examples import assert_fit


def test_many_fits_match_one_at_a_time():
    x = ba.datasets.challenger().temperature
    Y = np.random.default_rng(9).random((200, 23)) < special.expit(25 - 0.38 * x)
    fits = ba.logistic_many(x, Y)
    overlap = [y.any() and x[y].max() > x[~y].min() and x[~y].max() > x[y].min() for y in Y]
    assert fits.exists.tolist() == overlap
    assert 5 < (~fits.exists).sum() < 100
    assert np.isnan(fits.mode[~fits.exists]).all()
    assert np.isnan(fits.cov[~fits.exists]).all()
    for i in np.flatnonzero(fits.exists):
        assert_fit(ba.logistic(x, Y[i]), fits.mode[i], fits.sd[i])


def test_many_fits_respect_pandas_labels():
    X = pd.DataFrame({"dose": [1, 2, 3, 4]}, list("abcd"))
    Y = pd.DataFrame([[0, 1, 0, 1], [1, 0, 0, 1]], ["first", "second"], X.index)
    fits = ba.logistic_many(X, Y)
    assert fits.names == ["intercept", "dose"]
    assert_fit(ba.logistic(X, Y.loc["first"]), fits.mode[0], fits.sd[0])
    for reordered in (Y.iloc[:, ::-1], [Y.iloc[0], Y.iloc[1, ::-1]]):
        with pytest.raises(ValueError, match="labelled a in one and d in the other"):
            ba.logistic_many(X, reordered)
    with pytest.raises(ValueError, match="labelled 'second' in column 'c' is 2"):
        ba.logistic_many(X, Y.assign(c=[0, 2]))


def test_data_sets_that_have_converged_drop_out_and_the_rest_share_products(monkeypatch):
    x = ba.datasets.challenger().temperature
    Y = np.random.default_rng(9).random((200, 23)) < special.expit(15 - 0.23 * x)
    tensordot, hessians = np.tensordot, []

    def counted(V, products, axes):
        hessians.append(len(V))
        return tensordot(V, products, axes)

    monkeypatch.setattr(np, "tensordot", counted)
    assert not ba.logistic_many(x, Y).exists.all()  # so some take all 20 steps
    assert 4 * len(Y) <= sum(hessians) < 8 * len(Y)


def test_fits_show_the_quartiles_of_those_that_exist():
    # With one group and no covariate, the mode is the log odds and the variance is 1/y + 1/(5 - y).
    Y = np.arange(5) < np.array([[0], [1], [2], [4]])
    fits = ba.logistic_many(pd.DataFrame({"<b>": np.ones(5)}), Y, intercept=False)
    sentence, _, row = repr(fits).splitlines()
    assert sentence == "3 of 4 data sets have a mode."
    quartiles = np.quantile(np.log([1 / 4, 2 / 3, 4]), [0.25, 0.5, 0.75])
    shown = [float(entry) for entry in row.split()[1:]]
    assert shown == pytest.approx([*quartiles, np.sqrt(1 + 1 / 4)], abs=5e-4)
    assert sentence in fits._repr_html_()
    assert "<td>&lt;b&gt;</td>" in fits._repr_html_()


def test_fits_with_no_mode_show_a_sentence():
    fits = ba.logistic_many([1, 2, 3], [[0, 0, 1]])
    assert repr(fits) == "0 of 1 data sets have a mode."
    assert "<table" not in fits._repr_html_()
