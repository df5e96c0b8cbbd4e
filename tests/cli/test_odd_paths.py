"""Every option, variable and key that takes a path refuses an unusable one with its cause."""

import os
import tempfile

import pytest

from mqhost import Cluster, ConfigError
from mqhost.bus import runtime_directory
from tests.support.commands import Mqhost

LATIN_1 = os.fsdecode(b"caf\xe9")
CAUSES = {
    "loop": "symbolic links",
    "file": "Not a directory",
    "file/below": "Not a directory",
    "n" * 300: "too long",
    LATIN_1: "not UTF-8",
    "~nobody-has-this-name/data": "home directory is unknown",
}


@pytest.fixture(autouse=True)
def odd_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MQHOST_DATA_DIR", raising=False)
    os.symlink("loop", "loop")
    (tmp_path / "file").touch()


@pytest.mark.processes
@pytest.mark.parametrize("path", CAUSES, ids=lambda path: ascii(path[:10]))
def test_an_unusable_data_directory_is_refused_wherever_it_is_given(path, monkeypatch):
    for command in ("up -d --port 0", "down --purge", "status", "broker logs 1"):
        assert CAUSES[path] in Mqhost("--data-dir", path).refusal(command)
    assert CAUSES[path] in Mqhost().refusal("run --data-dir", path, "--", "true")
    for make in (lambda: Cluster(data_dir=path), lambda: Cluster.attach(path)):
        with pytest.raises(ConfigError, match=CAUSES[path]):
            make()
    monkeypatch.setenv("MQHOST_DATA_DIR", path)
    message = Mqhost().refusal("status")
    assert CAUSES[path] in message
    assert "MQHOST_DATA_DIR" in message


@pytest.mark.processes
def test_a_path_too_long_for_sqlite_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(ConfigError, match=r"SQLite allows it 492\. Choose a shorter"):
        Cluster(1, data_dir=tmp_path.joinpath(*["p" * 99] * 5)).start()
    assert not (tmp_path / ("p" * 99)).exists()


def test_a_path_that_no_file_can_have_is_refused(tmp_path):
    (tmp_path / "mqhost.toml").write_text('[topics.t]\nrecords_file = "a\\u0000b"\n')
    for arguments in (
        {"data_dir": "a\0b"},
        {"config_file": "a\0b"},
        {"config_file": "mqhost.toml"},
        {"config": {"ssl.keystore.location": "a\0b"}},
    ):
        with pytest.raises(ConfigError, match="NUL character"):
            Cluster(**arguments)


def test_a_deleted_working_directory_is_named(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert "working directory has been deleted" in Mqhost().refusal("status")
    with pytest.raises(ConfigError, match="working directory has been deleted"):
        Cluster(data_dir="data")


def test_sockets_avoid_a_temporary_directory_that_is_not_utf8(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", f"/{LATIN_1}")
    directory = runtime_directory.make_runtime_dir()
    os.rmdir(directory)
    assert os.path.dirname(directory) == "/tmp"
