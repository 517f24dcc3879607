"""The table of a model's members, against the classes that spell them out."""

import dataclasses
import inspect

import pytest

import playout as po
from playout.problems.objective import Objective
from playout.runtime.members import MODEL_METHODS, OBJECTIVE
from playout.runtime.pointer import NOTHING
from playout.runtime.simulator import Simulator


@pytest.mark.parametrize("method", MODEL_METHODS, ids=lambda method: method.name)
def test_model_declares_or_documents_each_method(method):
    if method.is_required:
        assert tuple(inspect.signature(getattr(po.Model, method.name)).parameters) == (
            "self",
            *method.parameters,
        )
    else:
        assert method.signature in po.Model.__doc__


def test_the_objective_has_the_listed_attributes():
    assert tuple(field.name for field in dataclasses.fields(Objective)) == OBJECTIVE


@pytest.mark.parametrize("names", [["start"], ["start", "step", "alowed"]])
def test_a_simulator_refuses_missing_and_unknown_pointers(names):
    with pytest.raises(TypeError, match="a simulator needs"):
        Simulator(1, 1, **dict.fromkeys(names, NOTHING))
