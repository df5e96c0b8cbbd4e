import re

import pytest

from tests.cli.support import Mqhost


@pytest.fixture
def topic(request):
    """A name that no other test uses."""
    return re.sub(r"\W", "-", request.node.name.removeprefix("test_"))


@pytest.fixture
def mqhost(cluster):
    return Mqhost("--data-dir", cluster.data_dir)
