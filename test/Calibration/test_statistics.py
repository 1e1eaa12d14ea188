"""Reading samples in every form, and the statistics file."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import qfuse
from onnx_harness import load, parse
from qfuse._cli import main
from quantize_harness import IMAGES, normal, quantize, save, small_cnn

INPUTS = Path(__file__).parent / "Inputs"
TWO_INPUTS = """(float[N, 4] a, int64[N] b) => (float[N, 4] y) {
    picked = Gather(table, b)
    y = Add(a, picked)
}"""


@pytest.fixture
def collect(tmp_path):
    def run(data, model=None, **options):
        path = save(model or small_cnn(), tmp_path)
        qfuse.calibrate(path, tmp_path / "s.json", data, **options)
        return (tmp_path / "s.json").read_text()

    return run


def test_statistics_are_what_onnx_runtime_computes(collect):
    model = small_cnn()
    file = json.loads(collect(IMAGES, model))
    model.graph.output.add(name="r1")
    values = np.concatenate([load(model).run(["r1"], {"x": x[None]})[0] for x in IMAGES])
    found = file["tensors"]["r1"]
    assert (file["samples"], found["zeros"]) == (len(IMAGES), np.sum(values == 0))
    assert (found["min"], found["max"]) == (0, values.max())
    _, highs, sums, squares = np.array(found["channels"], float).T
    np.testing.assert_array_equal(highs, values.max((0, 2, 3)))
    np.testing.assert_allclose(sums / 2**40, values.sum((0, 2, 3)), rtol=1e-5)
    np.testing.assert_allclose(squares / 2**40, (values**2).sum((0, 2, 3)), rtol=1e-5)


def test_order_and_shards_do_not_matter(collect, tmp_path):
    samples = (
        IMAGES * np.float32(1.7) ** np.arange(len(IMAGES), dtype=np.float32)[:, None, None, None]
    )
    samples[0] = 0
    whole = collect(samples)
    assert collect(samples[::-1]) == whole
    shards = [tmp_path / f"{i}.json" for i in range(3)]
    for path, part in zip(shards, np.split(samples, [2, 17]), strict=True):
        path.write_text(collect(part))
    assert collect(None, ranges=shards[::-1]) == whole
    assert collect(samples[2:17], ranges=shards[::2]) == whole


def test_every_form_of_data_gives_the_same(collect, tmp_path):
    x = IMAGES[:6]
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "odd.npy", np.asfortranarray(x.astype(">f8")))
    np.savez(tmp_path / "unnamed.npz", x)
    np.savez_compressed(tmp_path / "labelled.npz", labels=np.arange(6), x=x)
    (tmp_path / "files" / "sub").mkdir(parents=True)
    (tmp_path / "files" / "._0.npy").write_text("what a Mac leaves")
    np.save(tmp_path / "files" / "0.npy", x[0])
    np.savez(tmp_path / "files" / "sub" / "rest.npz", x=x[1:])
    forms = [
        *(tmp_path / name for name in ["x.npy", "odd.npy", "unnamed.npz", "labelled.npz", "files"]),
        x[:, None],
        x.tolist(),
        {"x": x},
        list(x),
        (batch for batch in np.split(x, [4])),
        [(batch, np.zeros(3)) for batch in np.split(x, 2)],
        [{"x": sample[None], "name": "a"} for sample in x],
    ]
    expected = collect(x)
    assert [collect(form) == expected for form in forms] == [True] * len(forms)


def test_a_fixed_batch_is_filled(collect):
    file = json.loads(collect(IMAGES[:5], small_cnn(batch=4)))
    assert (file["samples"], file["tensors"]["x"]["max"]) == (5, IMAGES[:5].max())


def test_several_inputs(collect):
    model = parse(TWO_INPUTS, table=np.float32([[0] * 4, [10] * 4]))
    a, b = normal(0, 3, 4), np.int32([0, 1, 0])
    assert collect({"b": b, "a": a}, model) == collect([(a, b)], model)
    assert json.loads(collect([(a, b)], model))["tensors"]["y"]["max"] == a[1].max() + 10
    for data, message in [
        (a, "an array for each of the inputs 'a', 'b'"),
        ({"a": a, "B": b}, "no array for the input 'b'; it has 'a', 'B'"),
        ({"a": a, "b": b[:2]}, "cannot run the model on the data"),
        ({"a": a[:, None], "b": b[:2, None]}, "the same number of samples"),
        ({"a": a, "b": b + 5}, "cannot run the model on sample 0 of the data"),
    ]:
        with pytest.raises(qfuse.Error, match=message):
            collect(data, model)


def test_a_file_is_not_held_in_memory(collect, tmp_path):
    model = parse("(float[N, 65536] x) => (float[N, 65536] y) { y = Relu(x) }")
    np.savez_compressed(tmp_path / "x.npz", np.ones((100, 65536), np.float32))
    collect(np.ones((1, 65536)), model)
    tracemalloc.start()
    collect(tmp_path / "x.npz", model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 4 * 65536


def poisoned(value):
    x = IMAGES.astype(float)
    x[7, 1, 2, 3] = value
    return x


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (poisoned(np.nan), "sample 7 of the data holds NaN for the input 'x'"),
        (poisoned(1e300), "sample 7 of the data holds values too large"),
        ([IMAGES[0], poisoned(np.nan)], "sample 7 of item 1 of the data holds NaN"),
        (IMAGES.transpose(0, 2, 3, 1), r"\[24, 8, 8, 3\] for the input 'x'.*\[samples, 3, 8, 8\]"),
        (IMAGES.astype(np.uint8), "is uint8, but the input 'x' is float32"),
        (IMAGES[:0], "holds no sample"),
        ([], "holds no sample"),
        (7, "cannot be a int"),
        ("missing.npy", "cannot read 'missing.npy': No such file"),
        (__file__, "is not a complete .npy or .npz"),
    ],
)
def test_bad_data(data, message, tmp_path):
    with pytest.raises(qfuse.Error, match=message):
        quantize(small_cnn(), tmp_path, data)
    assert [path.name for path in tmp_path.iterdir()] == ["float.onnx"]


def test_bad_files(collect, tmp_path):
    (folder := tmp_path / "data").mkdir()
    with pytest.raises(qfuse.Error, match="data' holds no image"):
        collect(folder)
    (folder / "cat.JPG").write_text("<html>")
    with pytest.raises(qfuse.Error, match=r"cannot read the image '.*cat\.JPG"):
        collect(qfuse.Images(folder, normalize="unit"))
    np.save(folder / "x.npy", IMAGES)
    (folder / "x.npy").write_bytes((folder / "x.npy").read_bytes()[:-9])
    with pytest.raises(qfuse.Error, match=r"x\.npy' is not a complete"):
        collect(folder / "x.npy")


def test_an_error_in_the_users_generator_is_theirs(collect):
    def broken():
        yield IMAGES
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        collect(broken())


@pytest.fixture
def photographs(tmp_path):
    """A folder of wide images, and their central squares."""
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 12, 3), np.uint8)
    (tmp_path / "images" / "cats").mkdir(parents=True)
    (tmp_path / "images" / "labels.txt").write_text("cat")
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / "images" / "cats" / f"{index}.PNG")
    return tmp_path / "images", pixels[:, :, 2:10]


def test_images(collect, photographs):
    folder, pixels = photographs
    unit = pixels / np.float32(255)
    usual = (unit - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    assert collect(qfuse.Images(folder, normalize="imagenet")) == collect(
        usual.transpose(0, 3, 1, 2)
    )
    assert collect(qfuse.Images(folder, mean=0.5, std=[1, 0.5, 1], bgr=True)) == collect(
        ((unit[..., ::-1] - 0.5) / np.float32([1, 0.5, 1])).transpose(0, 3, 1, 2)
    )
    raw = parse("(uint8[N, H, W, 3] x) => (float[N, H, W, 3] y) { y = Cast<to = 1>(x) }")
    assert collect(qfuse.Images(folder, size=8), raw) == collect(pixels, raw)
    with pytest.raises(qfuse.Error, match="give --size"):
        collect(folder, raw)
    with pytest.raises(qfuse.Error, match="by 255"):
        collect(qfuse.Images(folder, mean=[123.7, 116.3, 103.5], std=1))


@pytest.mark.parametrize("mean", [["0.5,0.4,0.3"], ["0.5", "0.4", "0.3"], ["[0.5, 0.4, 0.3]"]])
def test_image_options_on_the_command_line(collect, photographs, tmp_path, mean):
    folder = photographs[0]
    expected = collect(qfuse.Images(folder, mean=[0.5, 0.4, 0.3], std=1))
    arguments = ["calibrate", f"{tmp_path}/float.onnx", "-o", f"{tmp_path}/c.json"]
    assert (
        main([*arguments, "--data", str(folder), "--size", "8x8", "--std=1", "--mean", *mean]) == 0
    )
    assert (tmp_path / "c.json").read_text() == expected


def test_progress(collect, capsys):
    collect(IMAGES)
    assert capsys.readouterr().err == ""
    collect(IMAGES, progress=True)
    assert "Calibrating" in capsys.readouterr().err


@pytest.mark.parametrize("calibrator", ["max", "percentile", "entropy", "mse", "tf_enhanced"])
def test_one_file_serves_every_calibrator(collect, tmp_path, calibrator):
    collect(IMAGES)
    direct = quantize(small_cnn(), tmp_path, calibrator=calibrator, verify=False)
    assert direct.decibels(IMAGES) > 22
    expected = direct.path.read_bytes()
    stored = quantize(
        small_cnn(), tmp_path, None, ranges=tmp_path / "s.json", calibrator=calibrator, verify=False
    )
    assert stored.path.read_bytes() == expected


def test_version_1_stays_readable(tmp_path):
    """The frozen file is that of these samples, without the hash of a model."""
    model = parse("(float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=normal(0, 2, 2))
    samples = np.float32([[-1, 0], [0.5, 3], [0.25, -0.125]])
    expected = quantize(model, tmp_path, samples).path.read_bytes()
    frozen = quantize(model, tmp_path, None, ranges=INPUTS / "statistics-1.json")
    assert frozen.path.read_bytes() == expected
    assert frozen.report.samples == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 2"),
        (lambda text: text.replace('"model":"', '"model":"f'), "collected on another file"),
        (lambda text: text.replace('"positive":"', '"positive":"!', 1), "damaged counts at"),
        (lambda text: text.replace('"min":', '"min":1e99,"was":', 1), "finite min and max"),
        (lambda text: '{"a":' + "[" * 100_000, "nested more than 64"),
        (lambda text: "{}", "neither statistics nor encodings"),
    ],
)
def test_bad_statistics(collect, tmp_path, damage, message):
    (tmp_path / "bad.json").write_text(damage(collect(IMAGES)))
    with pytest.raises(qfuse.Error, match=message):
        quantize(small_cnn(), tmp_path, None, ranges=tmp_path / "bad.json")
