import pytest


def test_too_few_places_are_refused_in_one_line(mroi, street, tmp_path):
    status, _, (line,) = mroi("adapt", "ours", street / "day")

    assert status == 1
    assert "40 or more different places" in line
    assert not (tmp_path / "ours").exists()


@pytest.mark.slow
def test_frame_order_alone_gives_heads_that_later_commands_find(mroi, gardens):
    walk = gardens / "day_right"
    status, output, _ = mroi("adapt", "ours", walk, "--every_nth=2", "--from_scratch")

    assert status == 0
    assert "held-out queries" in output
    assert mroi("adapt", "ours", walk)[0] == 1
    assert mroi("build", "m.mroi", walk, "--every_nth=20", "--weights=ours")[0] == 0
    assert "day_right/Image040.jpg" in mroi("query", "m.mroi", gardens / "day_left/Image040.jpg")[1]
