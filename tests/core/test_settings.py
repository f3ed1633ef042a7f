"""A setting takes effect, or is refused."""

import psutil
import pytest

import vecmarl
from tests.pool.toys import Counter
from tests.walk import Walk
from vecmarl.wrappers import EpisodeStatistics, Flatten, Normalize, Wrapper


@pytest.mark.parametrize(
    ("make", "name", "advice"),
    [
        (lambda: EpisodeStatistics(Normalize(Walk(1))), "frozen", "the Normalize inside"),
        (lambda: Flatten(Wrapper(Normalize(Walk(1)))), "frozen", "the Normalize inside"),
        (lambda: Flatten(Normalize(Walk(1))), "clip", "when the environment is made"),
        (lambda: Walk(1), "discount", "when the environment is made"),
        (lambda: Flatten(Walk(1)), "wind", "options={'wind'"),
        (lambda: vecmarl.make("rideshare"), "max_steps", "when the environment is made"),
        (lambda: Flatten(vecmarl.Pool(Counter, 1, 0)), "length", "set_attr"),
    ],
)
def test_an_attribute_that_would_change_nothing_is_refused(make, name, advice):
    with make() as env:
        with pytest.raises(AttributeError, match=advice):
            setattr(env, name, 1)
        env.label = "mine"
        assert not hasattr(env, name) and env.label == "mine"


def test_a_wrapper_may_have_an_attribute_of_its_own_by_such_a_name():
    class Limited(Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.max_steps = 5

    env = Limited(vecmarl.make("rideshare"))
    env.max_steps += 1
    assert (env.max_steps, env.config["max_steps"]) == (6, 100)


def test_a_whole_number_field_refuses_a_fraction():
    class Halves(Wrapper):
        def advance(self, obs, reward, info):
            return {"total": self.state["total"] + 0.5}

    env = Halves(Walk(1), {"total": vecmarl.State((), int)})
    env.reset_all()
    with pytest.raises(TypeError, match="cannot take torch.float32"):
        env.step_all(None, env.sample_actions())


def test_what_was_set_holds_in_an_environment_that_is_rebuilt():
    with vecmarl.Pool(Counter, 2, 1, on_failure="truncate") as pool:
        pool.reset_all()
        pool.set_attr("length", [11, 12])
        psutil.Process(pool.get_attr("pid")[0]).kill()
        assert pool.step_all(None, pool.sample_actions())[3]["failed"].all()
        pool.reset_all()
        assert pool.get_attr("length") == [11, 12]
