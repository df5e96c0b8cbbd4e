from textwrap import dedent

import pytest

from mqhost.config.cluster import ClusterSpec
from mqhost.config.file import read_config_file


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return path

    return write


@pytest.fixture
def read(write):
    def read(text, name="compose.yml", **given):
        return read_config_file(write(name, text), ClusterSpec(**given))

    return read
