"""--network, in each command that takes a recipe."""

import pytest


@pytest.mark.parametrize(
    "command",
    ["demo", "build out DAY", "loops DAY", "pairs DAY", "adapt out DAY", "train out STREET"],
)
def test_each_command_checks_its_network(mroi, street, tmp_path, command):
    paths = {"DAY": street / "day", "STREET": street}
    words = [paths.get(word, word) for word in command.split()]
    status, _, messages = mroi(*words, "--network", "dinov2-huge")
    assert status == 1
    assert "network must be one of dinov2-small, dinov2-base" in messages[-1]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_map_remembers_its_network(mroi, street):
    flags = "--recipe mroi-lsh --network dinov2-small --regions grid --image_size 84x140"
    assert mroi("build", "map", street / "day", *flags.split())[0] == 0
    assert "\n4.jpg,1,day/4.jpg," in mroi("query", "map", street / "day" / "4.jpg")[1]
    status, _, messages = mroi("pairs", "map", street / "night", "--network", "dinov2-base")
    assert status == 1
    assert "not a map" in messages[-1]
