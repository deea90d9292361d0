import numpy as np
import pytest

from zoo.evaluation.metrics.distances import frechet_distance, kernel_distance


def test_worked_examples():
    first, second = np.array([[0.0], [2.0]]), np.array([[1.0], [5.0]])
    # Means 1 and 3, and deviations of root 2 and root 8.
    assert frechet_distance(first, second) == pytest.approx(4 + 2)
    assert kernel_distance(first, second) == pytest.approx(
        1 + 6**3 - 2 * (1 + 1 + 3**3 + 11**3) / 4
    )


@pytest.mark.peers
@pytest.mark.parametrize("counts", [(300, 300), (1200, 1100)])
def test_torch_fidelity_agrees(counts):
    import torch
    from torch_fidelity import metric_fid, metric_kid

    random = np.random.default_rng(0)
    first, second = (
        np.abs(random.normal(n / 1000, 1, (n, 24)) @ random.normal(size=(24, 24))) for n in counts
    )
    tensors = [torch.from_numpy(each) for each in (first, second)]
    kid = metric_kid.kid_features_to_metric(
        *tensors, kid_subset_size=min(1000, *counts), verbose=False
    )
    statistics = map(metric_fid.fid_features_to_statistics, tensors)
    fid = metric_fid.fid_statistics_to_metric(*statistics, verbose=False)
    assert kernel_distance(first, second) == pytest.approx(
        kid["kernel_inception_distance_mean"], 1e-8
    )
    assert frechet_distance(first, second) == pytest.approx(fid["frechet_inception_distance"], 1e-8)
