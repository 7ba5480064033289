import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from gnuradio import blindarray as ba
from gnuradio import blocks, gr
from gnuradio.blindarray.recordings.opening import RecordingWarning

from .rig import Rig

pytestmark = pytest.mark.usefixtures("scratch")

X = (np.random.default_rng(0).integers(-100, 100, (3, 500, 2)) @ [1, 1j] / 128).astype(np.complex64)


def encoded(x, datatype):
    kind, bits = datatype[1], int(datatype[2:].partition("_")[0])
    parts = np.stack([x.real.T, x.imag.T], axis=-1).astype(float)
    parts = parts if kind == "f" else (parts + (kind == "u")) * 2.0 ** (bits - 1)
    return parts.astype(f"{'>' if datatype.endswith('be') else '<'}{kind}{bits // 8}").tobytes()


def write_sigmf(name, x=X, datatype="cf32_le", captures=({"core:sample_start": 0},)):
    fields = {
        "core:datatype": datatype,
        "core:version": "1.0.0",
        "core:num_channels": len(x),
        "core:sample_rate": 1e3,
    }
    Path(f"{name}.sigmf-meta").write_text(json.dumps({"global": fields, "captures": captures, "annotations": []}))
    Path(f"{name}.sigmf-data").write_bytes(encoded(x, datatype))


def write_collection():
    for channel in range(3):
        write_sigmf(f"ch{2 - channel}", X[[channel]])
    streams = [{"name": f"ch{2 - channel}", "hash": "0"} for channel in range(3)]
    Path("all.sigmf-collection").write_text(
        json.dumps({"collection": {"core:version": "1.0.0", "core:streams": streams}})
    )


def assert_holds(x, *paths, **options):
    recording = ba.open_recording(*paths, **options)
    assert np.array_equal(recording.read(), x) and np.array_equal(recording.read(7, 20), x[:, 7:27])


@pytest.mark.parametrize(
    "datatype",
    [
        "ci8",
        "cu8",
        *(f"c{t}_{order}" for t in ("f32", "f64", "i16", "i32", "u16", "u32") for order in ("le", "be")),
    ],
)
def test_every_complex_sigmf_datatype(datatype):
    write_sigmf("a", datatype=datatype)
    assert_holds(X, "a.sigmf-meta")


@pytest.mark.parametrize("names", [["a.b"], ["a.b.sigmf-data"], ["a.b.sigmf-data", "a.b.sigmf-meta"]])
def test_any_file_of_a_pair_may_be_named(names):
    write_sigmf("a.b")
    assert_holds(X, *names)


@pytest.mark.parametrize(("archive", "mode"), [("all.sigmf", "w"), ("all.sigmf.gz", "w:gz")])
@pytest.mark.parametrize("write", [write_collection, lambda: write_sigmf("all")])
def test_collections_and_archives(archive, mode, write):
    write()
    assert_holds(X, "all")
    with tarfile.open(archive, mode) as tar:
        for path in Path().glob("*.sigmf-*"):
            tar.add(path, f"all/{path}")
            path.unlink()
    assert_holds(X, archive)


def test_a_zip_archive_whole_and_damaged():
    write_sigmf("a")
    with zipfile.ZipFile("a.sigmf.zip", "w") as archive:
        for suffix in ("meta", "data"):
            archive.write(f"a.sigmf-{suffix}")
    assert_holds(X, "a.sigmf.zip")
    content = Path("a.sigmf.zip").read_bytes()
    Path("a.sigmf.zip").write_bytes(content[:5000] + b"rot" + content[5003:])
    with pytest.raises(ValueError, match="a.sigmf.zip.*damaged"):
        ba.open_recording("a.sigmf.zip").read()


@pytest.mark.parametrize("datatype", ["cf32", "ci16", "ci8", "cu8"])
def test_raw_files(datatype):
    Path("all.bin").write_bytes(encoded(X, datatype))
    assert_holds(X, "all.bin", datatype=datatype, num_channels=3)
    for channel in range(3):
        Path(f"{channel}.{datatype}").write_bytes(encoded(X[[channel]], datatype))
    assert_holds(X, *(f"{channel}.{datatype}" for channel in range(3)))


@pytest.mark.parametrize("stored", [X, X.T, X.T.copy(), np.asfortranarray(X), X.astype(">c16")])
def test_arrays_with_either_axis_first(stored):
    np.save("a.npy", stored)
    scipy.io.savemat("a.mat", {"rate": 5.0, "iq": stored.astype(complex)})
    assert_holds(X, "a.npy")
    assert_holds(X, "a.mat")


@pytest.mark.parametrize("detached", [False, True])
def test_file_meta_sink_files_keep_their_gaps(detached):
    rig = Rig()
    sinks = [
        blocks.file_meta_sink(
            gr.sizeof_gr_complex,
            f"{k}.dat",
            1e3,
            1,
            blocks.GR_FILE_FLOAT,
            True,
            120,
            detached_header=detached,
        )
        for k in range(3)
    ]
    for channel, sink in enumerate(sinks):
        rig.feed(X[[channel]], sink, {0: {"rx_time": (3, 0.0), "rx_freq": 1e8}, 250: {"rx_time": (9, 0.5)}})
    rig.run()
    for sink in sinks:
        sink.close()
    assert_holds(X, "0.dat", "1.dat", "2.dat")
    stamps = [frame.stamp for frame in ba.open_recording("0.dat", "1.dat", "2.dat").frames(100)]
    assert [(s.sample_offset, sum(s.rx_time), s.rx_freq) for s in stamps] == [
        (0, 3, 1e8),
        (100, 3.1, 1e8),
        (250, 9.5, 1e8),
        (350, 9.6, 1e8),
    ]


def test_captures_become_times_gaps_and_retunes():
    captures = [
        {
            "core:sample_start": 0,
            "core:global_index": 0,
            "core:frequency": 1e8,
            "core:datetime": "1970-01-01T00:01:00.25Z",
        },
        {"core:sample_start": 150, "core:global_index": 1150},
        {"core:sample_start": 280, "core:frequency": 2e8},
    ]
    write_sigmf("a", captures=captures)
    stamps = [frame.stamp for frame in ba.open_recording("a").frames(100)]
    assert [(s.sample_offset, s.rx_freq) for s in stamps] == [(0, 1e8), (150, 1e8), (290, 2e8), (390, 2e8)]
    assert [sum(s.rx_time) for s in stamps] == pytest.approx([60.25, 61.4, 61.54, 61.64])


def test_a_recording_of_format_1_opens_whole():
    recording = ba.open_recording(Path(__file__).parent / "data" / "recording-1")
    assert np.array_equal(recording.read(), np.arange(48) + 1j * np.arange(2)[:, None])
    stamps = [frame.stamp for frame in recording.frames(16, 0)]
    assert [(s.rx_time, s.rx_rate, s.rx_freq) for s in stamps] == [
        ((5, 0.25), 1e3, 1e8),
        ((7, 0.5), 1e3, 1e8),
        ((9, 0.0), 2e3, 2e8),
    ]


def test_damaged_files_are_read_as_far_as_they_are_whole():
    Path("cut.cf32").write_bytes(encoded(X, "cf32")[:-5])
    with pytest.warns(RecordingWarning, match="cut.cf32: truncated"):
        assert_holds(X[:, :-1], "cut.cf32", num_channels=3)
    X[0].tofile("long.cf32")
    X[1, :300].tofile("short.cf32")
    with pytest.warns(RecordingWarning, match="short.cf32: shorter"):
        assert_holds(X[:2, :300], "long.cf32", "short.cf32")


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.npy", lambda path: None, "no such file"),
        ("a.npy", Path.mkdir, "not a file"),
        ("a.cf32", Path.touch, "empty"),
        ("a.npy", lambda path: np.save(path, X.real), "real-valued"),
        ("a.npy", lambda path: np.save(path, X[0]), "one channel"),
        ("a.npy", lambda path: np.save(path, np.ones((70, 100), complex)), "limit is 64"),
        ("a.bin", X.tofile, "datatype.*number of channels"),
        ("a.cf32", X.tofile, "number of channels"),
        ("a.mat", lambda path: scipy.io.savemat(path, {"p": X, "q": X}), "p, q"),
        ("a.mat", lambda path: path.write_text("text" * 99), "MATLAB"),
        ("a.sigmf", X.tofile, "archive"),
        ("a.sigmf-meta", lambda path: path.write_text("{"), "JSON"),
        ("a.sigmf-meta", lambda path: write_sigmf("a", datatype="rf32_le"), "real-valued"),
    ],
)
def test_an_unusable_file_gets_one_line_with_its_name_and_the_cause(name, make, cause):
    make(Path(name))
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}.*$"):
        ba.open_recording(name)
