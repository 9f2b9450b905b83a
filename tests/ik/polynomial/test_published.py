import numpy as np
import pytest

from elastiq.errors import InputError
from elastiq.ik.polynomial.monomials import design_matrix
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.ik.polynomial.study import cross_validate, pooled
from elastiq.ik.polynomial.task import Task
from tests.ik.robots import human_leg, pose_errors, tip_poses

LEG = human_leg()


@pytest.fixture(scope="module")
def trial():
    return cross_validate(Task(LEG))[0]


def test_each_interval_of_a_latin_hypercube_holds_one_sample():
    samples = latin_hypercube(np.array([-1.0, 2.0]), np.array([1.0, 7.0]), 50)
    intervals = np.floor((samples - [-1, 2]) / [2, 5] * 50)
    assert (np.sort(intervals, axis=0) == np.arange(50)[:, None]).all()
    assert abs(np.corrcoef(samples.T)[0, 1]) < 0.4


@pytest.mark.parametrize(("variables", "degree"), [(1, 1), (1, 9), (2, 20), (3, 9), (7, 6), (8, 5)])
def test_monomials_match_scikit_learn(variables, degree):
    from sklearn.preprocessing import PolynomialFeatures

    x = np.random.default_rng(0).normal(size=(5, variables))
    np.testing.assert_allclose(design_matrix(x, degree), PolynomialFeatures(degree).fit_transform(x), rtol=1e-12)


def test_the_articles_figures_are_reproduced(trial):
    score = pooled(trial.folds)
    assert (trial.model.terms, len(trial.folds), len(score.targets)) == (792, 5, 10_000)
    assert score.r2 >= 0.998
    assert score.mae <= 0.014


def test_predictions_and_scores_match_scikit_learn(trial):
    from sklearn.linear_model import LinearRegression
    from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    q = Task(LEG).sample(10_000, seed=0)
    held_out, training = q[:2000], q[2000:]
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(5), LinearRegression(tol=1e-12))
    expected = pipeline.fit(LEG.poses(training), training).predict(LEG.poses(held_out))
    targets = tip_poses(LEG, held_out)
    np.testing.assert_allclose(trial.model.predict(targets), expected, atol=2e-5)
    score = trial.folds[0]
    figures = [measure(held_out, expected) for measure in (r2_score, mean_squared_error, mean_absolute_error)]
    assert [score.r2, score.mse, score.mae] == pytest.approx(figures, rel=1e-4)
    errors = pose_errors(tip_poses(LEG, expected), targets)
    np.testing.assert_allclose([score.tip_errors_m, score.angle_errors_rad], errors, atol=2e-5)
    outside = ((expected < LEG.lower) | (expected > LEG.upper)).any(axis=1).mean()
    assert score.outside_limits == pytest.approx(outside, abs=1e-3)


def test_a_batch_gives_what_single_targets_do_and_names_one_that_is_not_valid(trial):
    lower = cross_validate(Task(LEG, "position"), [4], samples=500)[0].model  # 35 terms, which four does not divide
    poses = trial.folds[0].targets[:150].copy()
    for model in trial.model, lower:
        np.testing.assert_allclose(model.predict(poses), [model.predict(pose) for pose in poses], atol=1e-9)
    poses[131, 0] = np.nan
    with pytest.raises(InputError, match="Target 131"):
        trial.model.predict(poses)


def test_a_quaternion_and_its_negative_give_one_answer(trial):
    poses = trial.folds[0].targets
    assert poses[:, 3].min() < -0.1  # so forcing w >= 0 would tear these samples apart
    np.testing.assert_array_equal(trial.model.predict(poses), trial.model.predict(poses * [1, 1, 1, -1, -1, -1, -1]))


def test_better_inputs_beat_the_published_ones_at_a_lower_degree(trial):
    assert cross_validate(Task(LEG), [4], published=False, samples=4000)[0].tip_error_m < 0.15 * trial.tip_error_m


@pytest.mark.parametrize(
    "options", [{"degrees": [0]}, {"degrees": [7]}, {"samples": 500}, {"folds": 1}, {"samples": 10**9}]
)
def test_unusable_sizes_are_refused(options):
    with pytest.raises(InputError):
        cross_validate(Task(LEG), **options)
