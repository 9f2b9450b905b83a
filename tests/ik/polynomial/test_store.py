from pathlib import Path

import numpy as np
import pytest

from elastiq import LinearLimit, PolynomialModel
from elastiq.errors import InputError
from elastiq.ik.polynomial import store
from tests.ik.robots import human_leg, linkage_arm, quadruped_leg, random_joints

LEG = quadruped_leg()
STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def saved(tmp_path):
    PolynomialModel.fit(LEG).save(tmp_path / "leg.model")
    return tmp_path / "leg.model"


def test_a_saved_model_predicts_the_same(saved):
    targets = LEG.forward(random_joints(LEG, 50))
    np.testing.assert_array_equal(
        PolynomialModel.load(saved, LEG).predict(targets), PolynomialModel.fit(LEG).predict(targets)
    )


@pytest.mark.parametrize(("name", "chain", "mean_m"), [("leg", LEG, 1e-9), ("turret", human_leg(), 0.02)])
def test_files_of_format_1_still_work(name, chain, mean_m):
    targets = chain.forward(random_joints(chain, 200))
    reached = chain.forward(PolynomialModel.load(STORED / f"{name}.model", chain).predict(targets))
    assert np.linalg.norm((reached - targets)[:, :3, 3], axis=1).mean() < mean_m


def test_a_model_is_tied_to_its_geometry_and_goal(saved):
    with pytest.raises(InputError, match="another robot"):
        PolynomialModel.load(saved, linkage_arm())
    model = PolynomialModel.load(saved, LEG)
    with pytest.raises(InputError, match="another chain"):
        model.check_fits(linkage_arm(), "position")
    with pytest.raises(InputError, match="goal"):
        model.check_fits(LEG, "pose")


def test_any_damage_is_noticed(saved):
    data = saved.read_bytes()
    for place in range(0, len(data), 97):
        for damaged in data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]:
            saved.write_bytes(damaged)
            with pytest.raises(InputError, match="elastiq fit"):
                PolynomialModel.load(saved, LEG)


def test_a_later_format_and_mismatched_arrays_are_refused(saved, monkeypatch):
    arrays = dict(store.load(saved))
    store.save(saved, LEG.geometry_hash, arrays | {"weights": arrays["weights"][..., :2]})
    with pytest.raises(InputError, match="no model"):
        PolynomialModel.load(saved, LEG)
    monkeypatch.setattr(store, "FORMAT", 0)
    with pytest.raises(InputError, match="format 1"):
        PolynomialModel.load(saved, LEG)


def test_the_cache_builds_once_heals_and_may_be_unwritable(tmp_path, monkeypatch):
    builds = []

    def get(key):
        return store.cached(key, lambda: builds.append(key) or {"a": np.arange(3)})["a"].tolist()

    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path)
    assert get("one") == get("one") == [0, 1, 2]
    (entry,) = (tmp_path / "models").iterdir()
    entry.write_bytes(b"")
    assert get("one") == get("one") == get("two")
    monkeypatch.setattr(store, "cache_folder", lambda: entry)
    assert get("three") == [0, 1, 2]
    assert builds == ["one", "one", "two", "three"]


def test_cached_models_are_kept_apart_by_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path)
    target = LEG.forward([0.8, 0.5, -1.5])
    for _ in range(2):
        assert PolynomialModel.cached(LEG).predict(target)[0] == pytest.approx(0.8)
        assert PolynomialModel.cached(LEG, limits=[LinearLimit({"j1": 1}, upper=0.2)]).predict(target)[0] <= 0.2
