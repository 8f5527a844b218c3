import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from lobtui.metrics import bootstrap, scores
from lobtui.metrics.thinning import extremes

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 3, 2000)
OUTPUTS = stats.dirichlet.rvs([1, 1, 1], 2000, RANDOM) * 0.8 + 0.2 * np.eye(3)[LABELS]


def test_classification_agrees_with_scikit_learn_on_the_rows():
    found, predicted = scores.classification(LABELS, OUTPUTS), OUTPUTS.argmax(axis=1)
    assert found.confusion == metrics.confusion_matrix(LABELS, predicted).tolist()
    assert found.auc == pytest.approx(metrics.roc_auc_score(LABELS, OUTPUTS, multi_class="ovr"))
    assert found.f1 == pytest.approx(metrics.f1_score(LABELS, predicted, average="macro"))
    assert found.mcc == pytest.approx(metrics.matthews_corrcoef(LABELS, predicted))


def test_a_model_that_predicts_one_class_has_no_correlation_and_an_absent_class_scores_nothing():
    labels, outputs = np.array([0, 0, 0, 2]), np.tile([0.5, 0.2, 0.3], (4, 1))
    found = scores.classification(labels, outputs)
    assert found.mcc == 0 and found.f1 == pytest.approx((2 * 3 / 7 + 0 + 0) / 3)


@pytest.mark.parametrize("score", [OUTPUTS[:, 0], OUTPUTS[:, 0].round(1), LABELS < 2, np.ones(2000)])
def test_the_roc_curve_agrees_with_scikit_learn(score):
    false_rate, true_rate, _ = metrics.roc_curve(LABELS == 0, score)
    ones, others = np.sort(score[LABELS == 0]), np.sort(score[LABELS != 0])
    np.testing.assert_allclose(scores.roc_curve(ones, others), [false_rate, true_rate])


def test_r2_is_against_no_change():
    targets = np.array([[1.0, 2], [1, 4]])
    assert scores.regression(targets, targets / 2).r2_by_horizon == [0.75, 0.75]
    assert scores.regression(targets, targets * 0).r2 == 0


def test_the_bootstrap_of_a_total_agrees_with_the_t_test():
    values = np.random.default_rng(1).normal(0.3, 1, 30)
    assert bootstrap.total(values).p == pytest.approx(
        stats.ttest_1samp(values, 0, alternative="greater").pvalue, abs=0.01
    )
    assert bootstrap.total(values[:3]) is None


def test_intervals_hold_their_level_when_rows_are_dependent():
    random, blocks, misses = np.random.default_rng(2), np.arange(2000) // 100, 0
    for _ in range(100):
        moves, score = (random.standard_normal(100).repeat(20) for _ in range(2))
        estimate = bootstrap.direction_auc(np.sign(moves), score, blocks)
        assert estimate.value == pytest.approx(scores.direction_auc(np.sign(moves), score), abs=2e-3)
        misses += not estimate.low < 0.5 < estimate.high
    assert 1 <= misses <= 10


def test_thinning_keeps_the_ends_and_the_extremes():
    values = np.random.default_rng(3).standard_normal(10_007).cumsum()
    kept = extremes(values, 50)
    assert len(kept) <= 104 and {0, 10_006, values.argmin(), values.argmax()} <= set(kept)


def test_auc_counts_ties_as_scikit_learn_does():
    score = OUTPUTS[:, 0].round(1)
    assert scores.auc(LABELS == 0, score) == pytest.approx(metrics.roc_auc_score(LABELS == 0, score))


def test_the_curves_of_many_rows_need_only_the_scores_near_their_grid(monkeypatch):
    random = np.random.default_rng(0)
    positive = random.random(300_000) < 0.004
    score = (random.normal(size=len(positive)) + positive).astype(np.float32)
    near = [scores.curves(side, score) for side in (positive, ~positive)]
    monkeypatch.setattr(scores, "_CURVE_SCORES", len(score))
    for side, own in zip((positive, ~positive), near, strict=True):
        whole = scores.curves(side, score)
        assert own.roc == whole.roc and own.precision == pytest.approx(whole.precision, abs=1.1e-4)
