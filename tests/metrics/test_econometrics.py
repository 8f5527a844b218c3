import numpy as np
import pytest
import statsmodels.api as sm

from lobtui.metrics import econometrics


def test_newey_west_and_the_factor_regression_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4))
    y = 0.1 + x @ [1, 0, -0.3, 0.05] + np.convolve(rng.normal(size=504), np.ones(5), "valid") * (1 + abs(x[:, 0]))
    hac = {"cov_type": "HAC", "cov_kwds": {"maxlags": 5}}
    ours, theirs = econometrics.regression(y, x), sm.OLS(y, sm.add_constant(x)).fit(**hac)
    assert (*ours.coefficients, *ours.t, ours.r2) == pytest.approx((*theirs.params, *theirs.tvalues, theirs.rsquared))
    assert econometrics.newey_west_t(y) == pytest.approx(sm.OLS(y, np.ones(500)).fit(**hac).tvalues[0])


def test_the_tests_of_forecasts_have_their_size_and_find_skill():
    rng = np.random.default_rng(0)
    independent = [econometrics.pesaran_timmermann(rng.random(400) < 0.8, rng.random(400) < 0.7) for _ in range(500)]
    assert abs(np.mean(independent)) < 0.15 and 0.9 < np.std(independent) < 1.1
    actual = rng.random(400) < 0.5
    assert econometrics.pesaran_timmermann(actual ^ (rng.random(400) < 0.35), actual) > 4
    assert np.isnan(econometrics.pesaran_timmermann(np.ones(400, bool), actual))
    assert econometrics.diebold_mariano(rng.random(400), rng.random(400) + 0.1) > 3
