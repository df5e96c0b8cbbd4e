from mqhost.observe.repeats import Repeats


def test_a_problem_is_news_once_until_it_is_solved():
    repeats = Repeats()
    assert [repeats.is_news(name) for name in ("flush", "flush", "compact")] == [True, False, True]
    repeats.solved("flush")
    assert [repeats.is_news(name) for name in ("flush", "compact")] == [True, False]


def test_a_problem_that_persists_is_news_again_after_the_quiet_time():
    repeats = Repeats(quiet_for=5000)
    assert [repeats.is_news(now=ms) for ms in (100, 5099, 5100, 5101)] == [True, False, True, False]
