from argparse import ArgumentTypeError

import pytest

from mqhost.cli.advance_time import duration_ms
from mqhost.text import duration_text


@pytest.mark.parametrize(
    ("given", "shown"),
    [("8d", "8d"), ("90m", "1h30m"), ("1h 30m", "1h30m"), ("1.5s", "1s500ms"), ("2w", "14d"), ("5ms", "5ms")],
)
def test_a_duration_is_shown_as_it_can_be_given(given, shown):
    assert duration_text(duration_ms(given)) == shown
    assert duration_ms(shown) == duration_ms(given)


@pytest.mark.parametrize("given", ["", "8", "d", "-1d", "0s", "0.1ms", "nan", "1e3s", "1y", "36501d", "8d;"])
def test_what_is_no_duration_is_refused(given):
    with pytest.raises(ArgumentTypeError, match=r"is not a duration|at least 1 ms"):
        duration_ms(given)
