import itertools

import pytest
from hypothesis import HealthCheck, settings

import eidola_par
from tests.helpers import experiment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def simulate(tmp_path):
    """Runs steps on a system, in this process."""
    numbers = itertools.count()

    def run(system, *steps, **more):
        return eidola_par.run(experiment(system, *steps, **more), tmp_path / f"{next(numbers)}.h5")

    return run


@pytest.fixture
def refusal():
    """The message with which steps on a system are refused."""

    def check(system, *steps, **more):
        with pytest.raises(eidola_par.InputError) as caught:
            eidola_par.check(experiment(system, *steps, **more))
        return str(caught.value)

    return check
