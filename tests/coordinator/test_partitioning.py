import pytest

from mqhost.coordinator.partitioning import partition_for


@pytest.mark.parametrize(
    ("key", "java_hash_code"),
    [("", 0), ("hello", 99_162_322), ("billing", -109_829_509), ("\N{GRINNING FACE}", 1_772_899)],
)
def test_a_key_goes_by_the_absolute_value_of_its_java_hash(key, java_hash_code):
    assert partition_for(key, 50) == abs(java_hash_code) % 50


def test_the_lowest_hash_has_no_absolute_value_and_goes_to_partition_0():
    assert partition_for("polygenelubricants", 50) == 0
