import pytest

pytest.register_assert_rewrite("tests.cli.data_commands", "tests.cli.exports")
