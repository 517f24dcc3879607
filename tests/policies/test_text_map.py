"""Values and policies of a grid print as a grid."""

import playout as po


def cells(thing):
    return [line.split()[1:] for line in repr(thing).splitlines()[-4:]]


def test_values_print_as_in_figure_4_1():
    assert cells(po.predict("gridworld", "random").values) == [
        [".", "-14", "-20", "-22"],
        ["-14", "-18", "-20", "-20"],
        ["-20", "-20", "-18", "-14"],
        ["-22", "-20", "-14", "."],
    ]


def test_a_policy_prints_each_action_in_its_cell():
    rows = cells(po.solve("gridworld").policy)
    assert (rows[0][1], rows[1][0], rows[2][3], rows[3][2]) == ("LEFT", "UP", "DOWN", "RIGHT")


def test_other_states_print_as_a_list():
    assert "The first 10 of 99 states" in repr(po.solve("gambler").values)
