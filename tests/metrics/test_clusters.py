import numpy as np
import pytest
from sklearn.cluster import KMeans

from lobtui.metrics.clusters import k_means, nearest


@pytest.mark.parametrize("seed", range(4))
def test_k_means_finds_the_clusters_of_scikit_learn(seed):
    points = np.random.default_rng(seed).lognormal(size=(2000, 2))
    ours, theirs = k_means(points, 3), KMeans(3, n_init=3, random_state=0).fit(points)
    assert np.allclose(np.sort(ours, axis=0), np.sort(theirs.cluster_centers_, axis=0))
    assert np.allclose(ours[nearest(points, ours)], theirs.cluster_centers_[theirs.labels_])


def test_points_that_are_all_alike_form_one_cluster():
    points = np.ones((5, 2))
    assert (k_means(points, 3) == 1).all() and not nearest(points, k_means(points, 3)).any()
