import itertools

import pytest
from hypothesis import HealthCheck, settings

import eidola_par
from tests.helpers import collective, experiment, fabric

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _compile_side_by_side(request, tmp_path_factory):
    """With a cold cache, two workers each compile one of the simulator's two forms."""
    if worker := getattr(request.config, "workerinput", {}).get("workerid"):
        machine = fabric(2, planes=2 if worker == "gw1" else 1)
        config = experiment(machine, collective("all_reduce", 8))
        eidola_par.run(config, tmp_path_factory.mktemp("compile") / "x.h5").close()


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
