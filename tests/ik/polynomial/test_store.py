from pathlib import Path

import numpy as np
import pytest

from elastiq import LinearLimit, PolynomialModel
from elastiq.errors import InputError
from elastiq.files import require_output
from elastiq.ik.polynomial import store
from tests.ik.polynomial.format_1.write import CHAINS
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


@pytest.mark.parametrize("name", CHAINS)
def test_files_that_the_release_wrote_predict_as_they_did(name, tmp_path):
    chain, path = CHAINS[name](), STORED / f"{name}.model"
    assert b'{"format": 1,' in path.read_bytes()
    PolynomialModel.load(path, chain).save(tmp_path / "again.model")
    q = random_joints(chain, 70)
    with np.load(STORED / "answers.npz") as answers:
        for model in PolynomialModel.load(path, chain), PolynomialModel.load(tmp_path / "again.model", chain):
            (cold, warm), targets = answers[name], chain.forward(q)
            np.testing.assert_allclose(model.predict(targets), cold, atol=1e-7)
            now, miss_m, _ = model.predict(targets, q + 0.01, with_miss=True)
            differs = ~np.isclose(now, warm, atol=1e-7).all(axis=1)  # beside a fold, a leg now keeps its branch
            assert differs.sum() <= (name == "leg") and (miss_m[differs] < 1e-9).all()


def test_a_model_of_cells_is_saved_whole_and_its_indices_are_checked(tmp_path):
    chain, path = human_leg(), tmp_path / "leg.model"
    model, targets = PolynomialModel.fit(chain), chain.forward(random_joints(chain, 50))
    model.save(path)
    np.testing.assert_array_equal(PolynomialModel.load(path, chain).predict(targets), model.predict(targets))
    arrays = dict(store.load(path))
    changes = [{name: arrays[name] + shift} for name in ("leaves", "bins", "features", "passes") for shift in (-9, 999)]
    changes += [{name: array[:-1]} for name, array in arrays.items() if name not in ("sums", "mounts")]
    changes += [{name: array.astype(np.float16)} for name, array in arrays.items()]
    for change in changes:
        store.save(path, chain.geometry_hash, arrays | change)
        with pytest.raises(InputError, match="no model"):
            PolynomialModel.load(path, chain)


def test_a_model_may_be_replaced_however_short_it_was_cut(saved):
    data = saved.read_bytes()
    for length in *range(20), len(data):
        saved.write_bytes(data[:length])
        require_output(saved, "model file", store.SIGNATURE)
    for other in b"Elastiq notes", b"E\n", b"Elastiq models\n":
        saved.write_bytes(other)
        with pytest.raises(InputError, match="not a model file"):
            require_output(saved, "model file", store.SIGNATURE)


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
    monkeypatch.setattr(store, "FORMAT", 1)
    with pytest.raises(InputError, match="format 2"):
        PolynomialModel.load(saved, LEG)


def test_the_cache_builds_once_heals_and_may_be_unwritable(tmp_path, monkeypatch, caplog):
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
    assert caplog.text.count("is damaged") == caplog.text.count(f"{entry} is damaged") == 1


def test_cached_models_are_kept_apart_by_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cache_folder", lambda: tmp_path)
    target = LEG.forward([0.8, 0.5, -1.5])
    for _ in range(2):
        assert PolynomialModel.cached(LEG).predict(target)[0] == pytest.approx(0.8)
        assert PolynomialModel.cached(LEG, limits=[LinearLimit({"j1": 1}, upper=0.2)]).predict(target)[0] <= 0.2
