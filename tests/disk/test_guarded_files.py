import shutil

import pytest

from mqhost.disk.guarded_files import GuardedFiles


class LostError(Exception):
    pass


def report(path):
    raise LostError(path)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "broker-1" / "t-0").mkdir(parents=True)
    return tmp_path / "broker-1"


@pytest.mark.parametrize("is_open", [True, False])
def test_a_write_to_a_deleted_segment_does_not_return(home, is_open):
    files, segment = GuardedFiles(str(home), report), home / "t-0" / "0.log"
    files.write(str(segment), 0, b"a")
    if not is_open:
        files.close()
    segment.unlink()
    with pytest.raises(LostError):
        files.write(str(segment), 1, b"b")
    files.close()
    assert not segment.exists()


def test_nothing_is_done_to_a_directory_that_has_taken_the_path(home, tmp_path):
    files, segment = GuardedFiles(str(home), report), f"{home}/t-0/0.log"
    files.write_all(segment, b"theirs")
    shutil.copytree(home.rename(tmp_path / "moved"), home)
    for change in (
        lambda: files.write(segment, 0, b"ours"),
        lambda: files.write_all(segment, b"ours"),
        lambda: files.truncate(segment, 0),
        lambda: files.rename(segment, segment + ".deleted"),
        lambda: files.remove(segment),
        lambda: files.make_directory(f"{home}/u-0"),
    ):
        with pytest.raises(LostError):
            change()
    assert sorted(path.name for path in home.rglob("*")) == ["0.log", "t-0"]
    assert (home / "t-0" / "0.log").read_bytes() == b"theirs"
