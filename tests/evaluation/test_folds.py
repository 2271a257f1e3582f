import numpy as np
import pytest

from manijax import evaluation

GROUPS = np.random.default_rng(0).integers(0, 60, 3000) ** 2


def whole(groups, parts):
    return all(len(set(parts[groups == group])) == 1 for group in set(groups))


@pytest.mark.parametrize("rng", [None, np.random.default_rng(1)])
def test_k_fold_keeps_groups_whole_and_folds_alike(rng):
    weights = np.where(GROUPS < 100, 3.0, 1.0)
    folds = evaluation.group_k_fold(GROUPS, weights=weights, rng=rng)
    assert whole(GROUPS, folds)
    np.testing.assert_allclose(np.bincount(folds, weights) / weights.sum(), [0.2] * 5, atol=0.035)
    in_order = (np.diff(folds[np.argsort(GROUPS)]) >= 0).all()
    assert in_order == (rng is None)


@pytest.mark.parametrize("rng", [None, np.random.default_rng(1)])
def test_few_groups_get_a_fold_each(rng):
    groups = np.repeat(["a", "b", "c"], [1, 2, 100])
    folds = evaluation.group_k_fold(groups, rng=rng)
    assert whole(groups, folds)
    assert set(folds) == {0, 1, 2}


def test_hold_out_takes_its_share_of_each_stratum():
    strata = GROUPS < 200
    held = evaluation.group_hold_out(GROUPS, 0.25, np.random.default_rng(0), strata=strata)
    assert whole(GROUPS, held)
    assert 0.25 <= held[strata].mean() < 0.35
    assert 0.25 <= held[~strata].mean() < 0.3
    assert (
        evaluation.group_hold_out(np.arange(99), 0.5, np.random.default_rng(0), most=7).sum() == 7
    )
    assert not evaluation.group_hold_out(np.zeros(9), 0.25, np.random.default_rng(0)).any()


def test_blocks_follow_the_places_and_keep_ties_together():
    blocks = evaluation.consecutive_blocks(np.array([9.0, 1, 1, 5, 70, 2, 30]), 3)
    assert blocks.tolist() == [1, 0, 0, 1, 2, 0, 2]
