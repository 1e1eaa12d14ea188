"""How arrays are cut into runs, how photographs become samples, and where weights may lie."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import qfuse
from onnx_harness import parse
from quantize_harness import IMAGES, normal, small_cnn


@pytest.fixture
def collect(tmp_path):
    def run(model, data):
        qfuse.calibrate(model, tmp_path / "s.json", data)
        return json.loads((tmp_path / "s.json").read_text())

    return run


WAVEFORM = parse(
    "(float[L] x) => (float[1, 1, M] y) { r = Reshape(x, shape)  y = Conv(r, w) }",
    shape=np.int64([1, 1, -1]),
    w=normal(0, 1, 1, 9),
)
TIME_FIRST = parse(
    "(float[T, 1, 4] x) => (float[T, 1, 1, 4] y) { y = RNN<hidden_size = 4>(x, w, w) }",
    w=normal(0, 1, 4, 4),
)
ROWS = parse("(float[s0, 4] x) => (float[s0, 4] y) { y = MatMul(x, w) }", w=normal(0, 4, 4))


@pytest.mark.parametrize(
    ("model", "data", "samples", "note"),
    [
        (WAVEFORM, normal(1, 50), 1, "as one run"),
        (WAVEFORM, [normal(1, 50), normal(2, 70)], 2, "as one run"),
        (WAVEFORM, normal(1, 3, 50), 3, ""),
        (TIME_FIRST, normal(1, 20, 1, 4), 1, "as one run"),
        (ROWS, normal(1, 20, 4), 20, "as 20 samples"),
        (small_cnn(), IMAGES, 24, ""),
    ],
)
def test_a_feed_that_fits_is_one_run_unless_it_is_a_batch(
    collect, caplog, model, data, samples, note
):
    caplog.set_level(logging.INFO, "qfuse")
    assert collect(model, data)["samples"] == samples
    assert note in caplog.text
    assert bool(note) == bool(caplog.text)


def test_a_file_is_cut_as_an_array_is(collect, tmp_path):
    np.savez_compressed(tmp_path / "x.npz", normal(1, 20, 4))
    assert collect(ROWS, tmp_path / "x.npz") == collect(ROWS, normal(1, 20, 4))


def test_inputs_whose_first_axes_differ(collect):
    model = parse(
        "(float[T, 4] x, float[2, 4] h) => (float[U, 4] y) { y = Concat<axis = 0>(x, h) }"
    )
    assert (
        collect(model, [{"x": normal(i, 5, 4), "h": normal(9, 2, 4)} for i in range(3)])["samples"]
        == 3
    )


def test_a_mask_may_hold_infinities(tmp_path):
    model = parse(
        """(float[N, 4] x, float[N, 4] mask) => (float[N, 4] y) {
            scores = MatMul(x, w)  masked = Add(scores, mask)  y = Softmax(masked)
        }""",
        w=normal(0, 4, 4),
    )
    data = {"x": normal(1, 32, 4), "mask": np.tile(np.float32([0, 0, -np.inf, 0]), (32, 1))}
    report = qfuse.quantize(model, tmp_path / "out.onnx", data)
    assert report.after.float_anchors == 0
    assert report.outputs[0].error < 0.05


COLOUR = parse("(float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Neg(x) }")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def extremes(collect, folder):
    def run(**options):
        file = collect(COLOUR, qfuse.Images(folder, **options))
        return file["samples"], file["tensors"]["x"]["min"], file["tensors"]["x"]["max"]

    return run


def test_a_float_input_must_be_told_its_normalization(extremes, folder):
    Image.new("RGB", (8, 8), (0, 51, 255)).save(folder / "0.png")
    for options in {}, {"mean": 0.5}, {"normalize": "unit", "std": 1}, {"normalize": "yolo"}:
        with pytest.raises(qfuse.DataError, match=r"imagenet, unit.*signed.*raw.*--mean and --std"):
            extremes(**options)
    for name, low, high in [("unit", 0, 1), ("signed", -1, 1), ("raw", 0, 255)]:
        assert extremes(normalize=name) == pytest.approx((1, low, high))
    assert extremes(normalize="imagenet") == pytest.approx((1, -0.485 / 0.229, 0.594 / 0.225))
    assert extremes(normalize="imagenet", bgr=True) == extremes(normalize="imagenet")


def test_a_letterbox_keeps_the_edges(extremes, folder):
    pixels = np.full((4, 8), 20, np.uint8)
    Image.fromarray(pixels).save(folder / "0.png")
    assert extremes(normalize="raw")[2] == pytest.approx(20)
    assert extremes(normalize="raw", letterbox=True)[2] == pytest.approx(114)
    pixels[:, 0] = 250
    Image.fromarray(pixels).save(folder / "0.png")
    assert extremes(normalize="raw")[2] < 100
    assert extremes(normalize="raw", letterbox=True)[2] == pytest.approx(250)


@pytest.mark.parametrize(
    "pixel", [np.float32(0.4), np.float32(102), np.uint16(26214), np.int32(26214), np.int32(102)]
)
def test_deep_images(extremes, folder, pixel):
    Image.fromarray(np.full((8, 8), pixel)).save(folder / "0.tif")
    assert extremes(normalize="unit")[2] == pytest.approx(0.4)


def test_images_that_cannot_be_read_are_named(extremes, folder):
    Image.fromarray(normal(0, 8, 8)).save(folder / "0.tif")
    with pytest.raises(qfuse.DataError, match=r"0\.tif': its values, from -.* cannot be bright"):
        extremes(normalize="unit")
    (folder / "0.tif").unlink()
    Image.fromarray(np.uint8(np.abs(normal(0, 300, 300, 3)) * 50)).save(folder / "0.png")
    whole = (folder / "0.png").read_bytes()
    second = whole.index(b"IDAT", whole.index(b"IDAT") + 1)
    (folder / "0.png").write_bytes(whole[:second] + bytes(4) + whole[second + 4 :])
    with pytest.raises(qfuse.DataError, match=r"cannot read the image '.*0\.png"):
        extremes(normalize="unit")


def test_every_photograph_of_a_folder_counts(extremes, folder, tmp_path, caplog):
    caplog.set_level(logging.INFO, "qfuse")
    (tmp_path / "elsewhere").mkdir()
    for path in folder / "a.tga", folder / "b.pgm", folder / "c.jfif", tmp_path / "elsewhere/d.png":
        Image.new("L", (8, 8)).save(path)
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    np.save(folder / "labels.npy", np.arange(4))
    assert extremes(normalize="unit")[0] == 4
    assert "Read the 4 images" in caplog.text


def save_apart(model, folder):
    folder.mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, folder / "m.onnx", **options)
    return folder / "m.onnx"


def test_statistics_belong_to_their_external_weights(tmp_path):
    other = small_cnn()
    other.graph.initializer[0].raw_data = normal(8, 8, 3, 3, 3).tobytes()
    first, second = save_apart(small_cnn(), tmp_path / "a"), save_apart(other, tmp_path / "b")
    assert first.read_bytes() == second.read_bytes()
    statistics, out = tmp_path / "s.json", tmp_path / "out.onnx"
    qfuse.calibrate(first, statistics, IMAGES)
    assert qfuse.quantize(first, out, ranges=statistics).samples == len(IMAGES)
    with pytest.raises(qfuse.Error, match="or on other weights"):
        qfuse.quantize(second, out, ranges=statistics)

    # The first release hashed the model's own file alone.
    stored = json.loads(statistics.read_text())
    statistics.write_text(json.dumps(stored | {"model": stored["model"].partition("+")[0]}))
    assert qfuse.quantize(first, out, ranges=statistics).samples == len(IMAGES)


def test_the_hugging_face_cache_and_no_other_links(tmp_path):
    plain, repository = save_apart(small_cnn(), tmp_path / "plain"), tmp_path / "models--a--b"
    snapshot = repository / "snapshots" / "0123" / "onnx"
    snapshot.mkdir(parents=True)
    shutil.copytree(plain.parent, repository / "blobs")
    for name in "m.onnx", "weights":
        (snapshot / name).symlink_to(Path("../../../blobs", name))
    assert qfuse.quantize(snapshot / "m.onnx", tmp_path / "out.onnx", IMAGES).outputs

    shutil.copytree(plain.parent, tmp_path / "models--a--c" / "blobs")
    shutil.copy(plain.parent / "weights", repository / "token")
    for target in (
        plain.parent / "weights",
        tmp_path / "models--a--c/blobs/weights",
        repository / "token",
    ):
        (snapshot / "weights").unlink()
        (snapshot / "weights").symlink_to(target)
        with pytest.raises(qfuse.ModelError, match="a link to a file outside"):
            qfuse.explain(snapshot / "m.onnx")
