"""The likelihood of the spectral covariance, on planted models."""

from dataclasses import replace

import numpy as np
import pytest
from gnuradio.blindarray.identification import scoring, selection, whittle
from gnuradio.blindarray.identification.selection import select_sources
from gnuradio.blindarray.identification.spectra import Spectra, even_bands, spectra_of, tapered_spectrum
from gnuradio.blindarray.simulation.waveforms import complex_normal
from hypothesis import given
from hypothesis import strategies as st

BANDS, CHANNELS, SAMPLES = 48, 4, 64.0
CENTRES = (np.arange(BANDS) - BANDS / 2) / 256


def planted(*sources):
    """The model, with no sources yet, of the exact covariances of (columns, powers) pairs."""
    covariances = np.eye(CHANNELS) + sum(np.einsum("k,ki,kj->kij", p, a, a.conj()) for a, p in sources)
    each = np.ones(BANDS)
    spectra = Spectra(covariances, SAMPLES * each, SAMPLES * each, CENTRES, 0 * each, each / 256, 6 / 256)
    return whittle.Model(spectra, (), 9.0)


def polynomial_columns(seed, terms):
    coefficients = complex_normal(np.random.default_rng(seed), terms, CHANNELS) * 0.5 ** np.arange(terms)[:, None]
    columns = np.polynomial.legendre.legvander(np.linspace(-1, 1, BANDS), terms - 1) @ coefficients
    return columns / np.linalg.norm(columns, axis=1, keepdims=True)


def on_from(first, last, level):
    return level * ((np.arange(BANDS) >= first) & (np.arange(BANDS) < last))


@given(st.integers(2, 6), st.integers(16, 700), st.sampled_from([1, 2, 4]))
def test_the_bands_hold_all_the_power_of_the_tapered_frame(channels, samples, count):
    spectrum = tapered_spectrum(complex_normal(np.random.default_rng(0), channels, samples).astype(np.complex64))
    spectra = spectra_of(spectrum, even_bands(count, samples))
    assert np.allclose(
        np.tensordot(spectra.widths, spectra.covariances, 1), spectrum @ spectrum.conj().T / samples, atol=1e-5
    )


def test_the_likelihood_is_that_of_the_gaussian_density():
    columns, powers = polynomial_columns(0, 3), on_from(5, 40, 30.0)
    model = planted((polynomial_columns(1, 1), on_from(0, 48, 5.0)))
    drifts = 0.1 * polynomial_columns(2, 1)
    covariances = planted((columns, powers), (drifts, powers)).spectra.covariances
    traces = np.einsum("kii->k", np.linalg.solve(covariances, model.spectra.covariances)).real
    expected = SAMPLES * (np.linalg.slogdet(covariances)[1] + traces)
    assert model.with_sources([whittle.Source(columns, drifts, powers, 3)]).band_costs == pytest.approx(expected)


def test_the_gradient_is_the_numerical_one():
    model = planted((polynomial_columns(0, 2), on_from(0, 48, 50.0)), (polynomial_columns(1, 1), on_from(0, 48, 20.0)))
    other = whittle.Source(polynomial_columns(1, 1), np.zeros((BANDS, CHANNELS), complex), on_from(0, 48, 20.0))
    others = model.with_sources([other])
    now = whittle.beam(others, replace(other, columns=polynomial_columns(0, 1)))
    step = 1e-6 * polynomial_columns(5, 2)
    moved = whittle.beam(others, replace(other, columns=now.source.columns + step))
    gradient = (SAMPLES * now.source.powers / now.ratio)[:, None] * (now.residual[0] + 1j * now.residual[1]).T
    assert moved.saving - now.saving == pytest.approx(2 * np.vdot(step, gradient).real, rel=1e-3)


@pytest.mark.parametrize("terms", [1, 2, scoring.MAX_TERMS])
def test_the_moments_give_the_normal_equations_of_every_pair_of_terms(terms):
    roots = complex_normal(np.random.default_rng(0), BANDS, CHANNELS, CHANNELS)
    information = roots @ roots.conj().swapaxes(1, 2)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, BANDS), 2 * terms - 2)
    shares = np.hstack([(information.real + information.imag).reshape(BANDS, -1), np.zeros((BANDS, 2 * CHANNELS))])
    normal = scoring._normal_equations(basis.T @ shares, CHANNELS)[0].T
    expected = np.einsum("km,kn,kij->minj", basis[:, :terms], basis[:, :terms], information).reshape(normal.shape)
    expected += np.diag(np.arange(len(normal)) >= CHANNELS)
    assert np.tril(normal) == pytest.approx(np.tril(expected), abs=1e-8)


def test_a_sweep_improves_each_source_beside_the_latest_of_the_others():
    truth = [(polynomial_columns(k, 1 + k % 3), on_from(4 * k, 28 + 4 * k, 100.0)) for k in range(5)]
    sources = [replace(whittle.flat_source(columns[24], BANDS), powers=powers) for columns, powers in truth]
    model = planted(*truth).with_sources(sources)
    for index in range(len(sources)):
        sources[index] = scoring.improved(model.with_sources(sources).without(index), sources[index], 4)
    for swept, expected in zip(selection.refined(model, 4, most_sweeps=1).sources, sources, strict=True):
        assert swept.columns == pytest.approx(expected.columns, abs=1e-6)


def test_evidence_grows_with_the_signal():
    columns = polynomial_columns(0, 1)
    models = [planted((columns, on_from(20, 21, level))) for level in (10.0, 1000.0)]
    weak, strong = (model.description_length - select_sources(model).description_length for model in models)
    assert strong > 100 * weak > 0


@pytest.mark.parametrize(
    "layout",
    [
        [(1, 0, 48)],
        [(4, 0, 48)],
        [(1, 0, 24), (1, 24, 48)],
        [(3, 0, 48), (1, 10, 16)],
        [(1, 0, 30), (1, 12, 48), (1, 20, 26)],
    ],
)
def test_planted_sources_are_found_with_their_bands_and_vary_only_if_they_do(layout):
    truth = [(polynomial_columns(k, terms), on_from(*span, 300.0)) for k, (terms, *span) in enumerate(layout)]
    found = select_sources(planted(*truth)).sources
    assert len(found) == len(truth)
    for (columns, powers), (terms, _, _) in zip(truth, layout, strict=True):
        (source,) = [source for source in found if np.array_equal(source.on, powers > 0)]
        assert (source.terms > 1) == (terms > 1)
        assert np.abs((source.columns.conj() * columns).sum(axis=1))[source.on].min() > 0.99


def test_of_two_readings_with_one_likelihood_that_with_distinct_columns_is_the_shorter():
    columns, on = np.column_stack([polynomial_columns(k, 1)[0] for k in range(2)]), on_from(0, 48, 1.0)
    truth = columns * [100, 5]
    model = planted(*((np.tile(column, (BANDS, 1)), on) for column in truth.T))

    def reading(scaled):
        sources = [replace(whittle.flat_source(c, BANDS), powers=on * np.vdot(c, c).real) for c in scaled.T]
        return model.with_sources(sources)

    distinct, halves = reading(truth), reading(truth @ np.array([[1, 1], [1, -1]]) / np.sqrt(2))
    assert halves.band_costs == pytest.approx(distinct.band_costs)
    assert halves.description_length > distinct.description_length + 100
