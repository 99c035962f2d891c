import grid


# First, because a test before it would run twice, and under Wine each process with ASan takes 20 seconds.
def test_past_the_end():
    grid.cell(4)


def test_inside():
    assert grid.cell(3) == 0
