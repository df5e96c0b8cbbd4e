from tools.generate_compatibility import PAGE, refreshed


def test_the_compatibility_page_is_current():
    assert PAGE.read_text() == refreshed(PAGE.read_text()), "run `python -m tools.generate_compatibility`"
