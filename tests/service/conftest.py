import pytest

from tests.service.rig import Rig, write_desk


@pytest.fixture
def desk(tmp_path):
    """Makes a rig of the desk arm, with more keys in its robot file if given."""
    return lambda extra="", limb="", servo="", **options: Rig(write_desk(tmp_path, extra, limb, servo), **options)
