import pytest
import torch

from tests.helpers import assert_same
from vecmarl import RandomStreams
from vecmarl.core.streams import derive


def test_the_hash_is_splitmix64():
    bits = derive(torch.tensor([1234567]), torch.arange(3)).tolist()
    assert [b % 2**64 for b in bits] == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
    ]


@pytest.mark.parametrize("kind", ["uniform", "integers", "normal"])
def test_a_row_depends_on_its_index_alone(kind):
    whole, part = RandomStreams(5, 67), RandomStreams(5, 3, first_env=61)
    for shape in ((), 7, (3, 11)):
        assert_same(getattr(whole, kind)(shape)[61:64], getattr(part, kind)(shape))


def test_nearby_seeds_rows_draws_and_forks_share_nothing():
    streams = [RandomStreams(seed, 16) for seed in range(8)]
    streams += [stream.fork() for stream in streams]
    draws = torch.cat([s.integers(2, 0, 2**31) for s in streams for _ in range(4)])
    assert draws.unique().numel() == draws.numel()


def test_the_distributions_are_right():
    random = RandomStreams(0, 1000)
    uniform, normal = random.uniform(200, -1, 3), random.normal(200)
    assert -1 <= uniform.min() < -0.99 and 2.99 < uniform.max() <= 3
    assert float(uniform.mean()) == pytest.approx(1, abs=0.01)
    moments = [float((normal**power).mean()) for power in (1, 2, 4)]
    assert moments == pytest.approx([0, 1, 3], abs=0.01, rel=0.02)
    counts = (random.integers(200, -2, 3) + 2).flatten().bincount()
    assert counts.tolist() == pytest.approx([40_000] * 5, rel=0.02)
