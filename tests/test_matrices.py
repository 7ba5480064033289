"""The kernels for small matrices, bands and energies, against NumPy."""

import subprocess
import sys

import numpy as np
import pytest
from gnuradio.blindarray.dsp.band_moments import band_moments
from gnuradio.blindarray.dsp.energy import energies, summed_power
from gnuradio.blindarray.dsp.matrices import inverses, log_determinants
from gnuradio.blindarray.simulation.waveforms import complex_normal


@pytest.mark.parametrize(("count", "size"), [(0, 3), (5, 1), (7, 4), (2, 64)])
def test_inverses_and_determinants_hold_over_a_range_of_80_db(count, size):
    axes = np.linalg.qr(complex_normal(np.random.default_rng(0), count, size, size))[0]
    matrices = axes * np.geomspace(1, 1e8, size) @ axes.conj().swapaxes(1, 2)
    assert inverses(matrices) == pytest.approx(np.linalg.inv(matrices), abs=1e-6)
    assert log_determinants(matrices) == pytest.approx(np.linalg.slogdet(matrices)[1], abs=1e-6)


@pytest.mark.parametrize("band", [(3, 40), (-20, -2), (-7, 30), (90, 115), (-50, 50)])
def test_a_band_may_wrap_round_the_spectrum(band):
    spectrum = complex_normal(np.random.default_rng(1), 3, 100).astype(np.complex64)
    bins = np.arange(*band)
    values = spectrum[:, bins % 100].astype(complex)
    covariances, (centres, _, _) = band_moments(spectrum, np.array([band]))
    assert covariances[0] == pytest.approx(values @ values.conj().T / len(bins))
    assert centres[0] == pytest.approx(np.average(bins, weights=(np.abs(values) ** 2).sum(axis=0)))


def test_powers_are_summed_along_either_axis():
    values = complex_normal(np.random.default_rng(2), 2, 3, 77).astype(np.complex64)
    assert summed_power(values) == pytest.approx((np.abs(values) ** 2).sum(axis=1), rel=1e-5)
    assert energies(values[0]) == pytest.approx((np.abs(values[0]) ** 2).sum(axis=1), rel=1e-5)


def test_an_inner_product_reads_nothing_past_a_column():
    """The matrix ends where the readable memory does. On Debian 12, `np.vdot` dies of that."""
    code = """if True:
        import ctypes, mmap
        import numpy as np
        from gnuradio.blindarray.dsp.matrices import inner_product
        pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), complex).reshape(2, -1, 4)
        pages[0] = 2j
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages[1].ctypes.data), mmap.PAGESIZE, 0)
        print(inner_product(pages[0, -3:, 3], pages[0, -3:, 3]).real)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "12.0\n"
