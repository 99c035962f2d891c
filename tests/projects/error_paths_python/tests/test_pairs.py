import pairs


def test_careful():
    assert pairs.careful("a") == ("a", "'a'")


def test_unchecked():
    assert pairs.unchecked("a") == 3


def test_loses_object():
    assert pairs.loses_object("a") == b"second"


def test_loses_buffer():
    assert pairs.loses_buffer("a") == bytes(64)


def test_loses_early():
    assert pairs.loses_early("a") == bytes(64)


def test_an_earlier_result_in_a_local_variable_is_no_leak():
    for is_twice in (False, True):
        result = pairs.maybe_twice(is_twice)
    assert len(result) == 16
