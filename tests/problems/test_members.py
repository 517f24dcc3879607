"""A member that another library would obey is used by the model itself, or refused."""

import pytest

import playout as po


class Walk(po.Model):
    actions = (1,)
    horizon = 5

    def start(self, rng):
        return 0

    def step(self, place, stride, rng):
        return place + stride, 1, False


@pytest.mark.parametrize(
    ("members", "advice"),
    [
        ({"is_terminal": lambda self, place: place == 2}, r"reward, self\.is_terminal\(next_state\)"),
        ({"terminal_states": {2}}, r"next_state in self\.terminal_states"),
        ({"terminal_reward": lambda self, place: 9}, "method terminal_value"),
        ({"terminal_value": lambda self, place: 9, "horizon": None}, "method terminal_value"),
        ({"salvage": lambda self, place: 9}, "method terminal_value"),
        ({"is_terminal_state": lambda self, place: place == 2}, "step returns done"),
        ({"get_obs": lambda self, place: 0}, "sees the whole state"),
        ({"duration": lambda self, place, stride: 2}, "one period"),
        ({"observation": lambda self, place: 0}, "sees the whole state"),
        ({"valid_actions": lambda self, place: [1]}, "Add legal_actions"),
        ({"minimise": True}, "Set minimize"),
        ({"gamma": 0.5}, "Set discount"),
        ({"gamma": 0.5, "describe": lambda self: self.gamma}, "Set discount"),
    ],
)
def test_an_unreached_member_is_refused_with_what_to_write(members, advice):
    with pytest.raises(po.ModelError, match=rf"(?s)does not use Odd\.{next(iter(members))}.*{advice}"):
        po.solve(type("Odd", (Walk,), members)())


def test_storing_a_member_is_not_using_it():
    class Stored(Walk):
        def __init__(self, gamma=0.5):
            self.gamma = gamma

    with pytest.raises(po.ModelError, match="Set discount"):
        po.solve(Stored())


def has_arrived(model, place):
    return model.is_terminal(place)


class Helped(Walk):
    minimize, duration = False, 3

    def is_terminal(self, place):
        return place == 2

    def step(self, place, stride, rng):
        return place + stride, 1, has_arrived(self, place + stride)


class Derived(Walk):
    def __init__(self, gamma=0.5):
        self.gamma, self.rate = gamma, 4 * gamma

    def step(self, place, stride, rng):
        return place, self.rate, True


class Both(Walk):
    gamma = 0.0
    discount = gamma


@pytest.mark.parametrize(("model", "value"), [(Helped, 2), (Derived, 2), (Both, 1)])
def test_a_member_that_the_model_uses_is_its_own_business(model, value):
    assert po.solve(model).value == pytest.approx(value)
