from dataclasses import replace

import numpy as np
import pytest
from gnuradio.blindarray import simulation as sim

from benchmarks.tracking import FRAME_LEN, changing_scene, follow, results_of


def test_sources_that_come_go_and_drift_keep_their_ids():
    swaps, delay, right, error = follow(changing_scene(0, speed=10), 100)
    assert swaps == 0 and delay <= 5 and right > 0.85 and error < 0.03


@pytest.mark.parametrize(("memory", "gain"), [(100, (4, 16)), (1, (0.4, 2.5))])
def test_the_error_falls_with_time_as_far_as_the_memory_allows(memory, gain):
    scene = sim.random_scene("bpsk qpsk gmsk", 4, 10, seed=3)
    errors = [sim.mixing_error(scene.mixing, result.mixing) for result in results_of(scene, 80, memory=memory)]
    alone = [sim.mixing_error(scene.mixing, result.mixing) for result in results_of(scene, 8, memory=1)]
    assert gain[0] < np.mean(alone) / np.mean(errors[-8:]) < gain[1]


def test_columns_keep_their_place_and_phase():
    matrices = np.array([result.mixing for result in results_of(sim.random_scene("bpsk qpsk gmsk qam16", 3, 15), 30)])
    assert np.abs(np.diff(matrices, axis=0)).max() < 0.06


@pytest.mark.parametrize(("kinds", "channels"), [("bpsk qpsk qpsk", 4), ("bpsk qpsk gmsk qpsk", 3), ("qpsk", 2)])
def test_a_weak_newcomer_in_a_long_steady_scene_is_reported_soon(kinds, channels):
    scene = sim.random_scene(kinds, channels, 20, seed=2)
    newcomer = replace(scene.sources[-1], start=70 * FRAME_LEN, stop=85 * FRAME_LEN, power_db=-4)
    counts = [result.num_sources for result in results_of(replace(scene, sources=(*scene.sources[:-1], newcomer)), 92)]
    assert set(counts[:70] + counts[90:]) == {len(scene.sources) - 1} and set(counts[75:85]) == {len(scene.sources)}


def test_sources_that_fill_the_array_are_seldom_fitted_and_still_show_a_weak_newcomer():
    scene = sim.random_scene("bpsk qpsk gmsk qpsk", 3, 20, seed=0, levels_db=[0, 0, 0, -16])
    newcomer = replace(scene.sources[-1], start=170 * FRAME_LEN)
    results = list(results_of(replace(scene, sources=(*scene.sources[:-1], newcomer)), 178))
    assert len({id(result.mixing) for result in results[110:170]}) <= 2
    assert {r.num_sources for r in results[:170]} == {3} and {r.num_sources for r in results[175:]} == {4}


def test_a_source_that_returns_gets_its_id_back():
    scene = sim.random_scene("bpsk qpsk qpsk", 4, 20)
    first, second = (
        replace(scene.sources[1], stop=8 * FRAME_LEN),
        replace(scene.sources[1], start=16 * FRAME_LEN),
    )
    results = list(
        results_of(replace(scene, sources=(scene.sources[0], first, second), array=scene.array[:, [0, 1, 1]]), 20)
    )
    assert results[12].num_sources == 1 and results[-1].source_ids.tolist() == results[0].source_ids.tolist()


@pytest.mark.parametrize(("length", "period"), [(0.4, 3.3), (1.5, 7), (6, 13.7)])
def test_a_pulsed_source_keeps_its_id_and_so_do_the_others(length, period):
    scene = sim.random_scene(
        "bpsk qpsk gmsk", 4, 20, bursts=[(2, length * FRAME_LEN, period * FRAME_LEN, 5000)], seed=1
    )
    owners = set()
    for result in results_of(scene, 45):
        nearest = np.abs(result.mixing.conj().T @ scene.mixing).argmax(axis=1)
        owners |= set(zip(result.source_ids.tolist(), nearest.tolist(), strict=True))
    assert len(owners) == len({source_id for source_id, _ in owners}) == 3


def test_sources_with_echoes_are_followed_with_their_responses():
    scene = sim.random_scene("qpsk bpsk", 4, 20, carriers=[0.05, -0.05], echoes=[(0, 3, -5), (1, 2, -6)], seed=2)
    results = list(results_of(scene, 30))
    assert {tuple(result.source_ids) for result in results} == {(0, 1)} and results[-1].reliable
    found, truth = results[-1].response([0.0])[..., 0], scene.response(np.zeros(1))[..., 0]
    assert sim.mixing_error(truth, found) < 0.05


def test_a_column_that_turns_quickly_keeps_its_id():
    scene = sim.random_scene("fm", 5, 15, bandwidths=[0.0125])
    scene = replace(scene, drift=sim.random_array(np.random.default_rng(5), 5, 1) / (8 * FRAME_LEN))
    results = list(results_of(scene, 24))
    assert {tuple(result.source_ids) for result in results} == {(0,)}
    assert sim.mixing_error(scene.mixing_at(23.5 * FRAME_LEN), results[-1].mixing) < 0.05
