"""Settings for the docstrings' examples. Those of the tests are in tests/conftest.py."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def examples_run_as_a_users_script(doctest_namespace):
    """Otherwise a model that an example defines would count as playout's own code, which is not compiled."""
    doctest_namespace["__name__"] = "__main__"
