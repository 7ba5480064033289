import numpy as np
import pytest
from gnuradio.blindarray import simulation as sim
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize("kind", sim.KINDS)
def test_sources_have_unit_power(kind):
    assert np.mean(np.abs(sim.Source(kind, 0.1, 5.3).samples(0, 50_000)) ** 2) == pytest.approx(1, abs=0.04)


@given(st.sampled_from(sim.KINDS), st.integers(1, 4999))
def test_a_stream_does_not_depend_on_its_pieces(kind, cut):
    scene = sim.random_scene([kind], 2, faults=True)
    assert np.allclose(np.hstack([scene.samples(cut), scene.samples(5000 - cut, cut)]), scene.samples(5000), atol=1e-5)


@given(st.permutations(range(4)), st.complex_numbers(min_magnitude=1e-3, max_magnitude=1e3))
def test_the_error_ignores_order_and_scale(order, scale):
    truth = sim.random_array(np.random.default_rng(0), 3, 4)
    assert sim.mixing_error(truth, truth[:, order] * scale ** np.arange(4)) < 1e-9
    assert sim.mixing_error(truth, truth[:, order[:3]]) == pytest.approx(0.5)
