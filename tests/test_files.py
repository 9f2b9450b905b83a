import os
import stat

import pytest

from elastiq.errors import InputError
from elastiq.files import read_text, write_atomically


def test_saving_keeps_the_mode_and_a_symbolic_link(tmp_path):
    real, link = tmp_path / "real.toml", tmp_path / "link.toml"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert link.is_symlink() and real.read_text() == "new" and stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "robot.toml").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(("data", "complaint"), [(b"\xff\xfea\0", "as UTF-8"), (bytes(11), "larger than the limit")])
def test_a_file_that_cannot_be_read_is_named_with_the_mend(tmp_path, data, complaint):
    (path := tmp_path / "robot.toml").write_bytes(data)
    with pytest.raises(InputError, match=rf"robot\.toml.*{complaint}"):
        read_text(path, 10)
