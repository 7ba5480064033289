import numpy as np
import pytest
from gnuradio import blindarray as ba
from gnuradio.blindarray.separation.ports import Ports
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.separation import best_linear, sinr_db


def separated(kinds, channels, **options):
    """The blind SINR, the best linear filter's, and the estimate."""
    scene = ba.simulation.random_scene(kinds, channels, 20, **options)
    x, sent = scene.samples(16384), scene.signals(16384)
    result = ba.identify(x, len(sent))
    blind, outputs = sinr_db(sent, ba.unmix(x, result))
    return blind, sinr_db(sent, best_linear(sent, x))[0], ba.output_sinr(x, result)[outputs]


@pytest.mark.parametrize("faults", [False, True])
def test_enough_antennas_match_the_best_linear_filter(faults):
    blind, linear, estimate = separated("bpsk qpsk gmsk", 4, faults=faults)
    assert (blind > linear - 1).all() and np.allclose(estimate, blind, atol=1.5)


def test_three_bpsk_on_two_antennas_beat_it():
    blind, linear, estimate = separated("bpsk bpsk bpsk", 2)
    assert (blind > linear + 6).all() and np.allclose(estimate, blind, atol=3)


def test_sources_that_cannot_be_separated_are_known_to_be_so():
    blind, _, estimate = separated("qpsk qpsk qpsk", 2)
    assert estimate.max() < 10 and np.allclose(estimate, blind, atol=2)


def test_the_true_matrix_gives_the_sources_at_their_own_scale():
    scene = ba.simulation.random_scene("qpsk gaussian", 3, 40)
    assert np.allclose(ba.unmix(1e-4 * scene.samples(4096), 1e-4 * scene.mixing), scene.signals(4096), atol=0.1)


@pytest.mark.parametrize("mixing", [np.ones((3, 2)), np.zeros((4, 1)), np.full((4, 1), np.nan)])
def test_a_bad_matrix_is_refused(mixing):
    with pytest.raises(ValueError, match="mixing"):
        ba.unmix(np.ones((4, 100), complex), mixing)


@given(st.lists(st.lists(st.integers(0, 6), unique=True), max_size=12), st.integers(1, 4))
def test_a_source_keeps_its_port_while_it_stays(history, num_ports):
    ports, before = Ports(num_ports), {}
    for ids in history:
        now = {ids[index]: port for port, index in ports.assign(ids).items()}
        assert len(now) == min(len(ids), num_ports)
        assert all(now[source] == port for source, port in before.items() if source in ids)
        before = now
