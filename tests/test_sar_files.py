"""The files that sar-train and sar-recognize take and give."""

import io
import json
import os
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_scene import fields, save
from PIL import Image
from sar_chips import SMALL, chips, encoded, phoenix, write
from sar_oracle import load_model, predictions

FILES = chips(0)
ONE = next(iter(chips(1).values()))


def tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


@pytest.fixture(scope="module")
def trained(server):
    for name, pixels in FILES.items():
        server.upload(f"sar-chips/{name}", encoded(pixels))
    return server.run("sar-train", {"chips": "/files/sar-chips", **SMALL}, "cpu")


def recognise(server, trained, chips, device=None, **inputs):
    return server.run("sar-recognize", {"chips": chips, "model": trained.href("model"), **inputs}, device)


def test_every_format_gives_the_same_answer(server, device, folder, trained):
    jpeg = encoded(ONE, "JPEG", quality=80)
    pixels = np.array(Image.open(io.BytesIO(jpeg)))
    turns = np.exp(1j * np.random.default_rng(0).uniform(0, 6, pixels.shape))
    palette = Image.fromarray(255 - pixels)
    palette.putpalette([255 - i // 3 for i in range(768)])
    palette.save((folder / "palette.png").path)
    forms = {
        "a.JPG": jpeg,
        "progressive.jpeg": encoded(ONE, "JPEG", quality=80, progressive=True),
        "colour.jpg": encoded(ONE, "JPEG", "RGB", quality=80),
        "long.jpg": jpeg[:2] + b"\xff\xfe\xf0\x02" + bytes(0xF000) + jpeg[2:],
        "misnamed.png": jpeg,
        "no extension": jpeg,
        **{f"{mode}.png": encoded(pixels, mode=mode) for mode in ("L", "LA", "RGB", "RGBA")},
        "16.png": encoded(pixels.astype(np.uint16) * 257),
        "lzw.tif": encoded(pixels, "TIFF", compression="tiff_lzw"),
        "rgb.tif": encoded(pixels, "TIFF", "RGB"),
        "big.tiff": tiff(pixels.astype(np.int16), byteorder=">", bigtiff=True, tile=(16, 16)),
        "float.tif": tiff(pixels / 475),
        "complex64.tif": tiff((pixels * turns).astype(np.complex64)),
        "complex128.tif": tiff(pixels * turns),
        "HB1.004": phoenix(pixels / 475),
        "native.raw": phoenix(pixels, bytes(512)),
    }
    rows = predictions(recognise(server, trained, write(folder, {**forms, "other.png": ONE.T}), device))
    answers = {row.pop("file"): row for row in rows}
    assert answers.pop("other.png")["nearest"] == "post"
    assert sorted(answers) == sorted([*forms, "palette.png"])
    for name, row in answers.items():
        assert (row["class"], row["status"]) == ("bar", "ok"), name
        assert float(row["score"]) == pytest.approx(float(answers["a.JPG"]["score"]), abs=1.5e-4), name


def test_every_real_set_reads_as_numpy_and_pillow_read_it(server, data, folder, trained):
    """All of the original chips, and three of each folder of JPEGs. test_sar.py trains on the rest."""
    root = data("sar").path
    assert {path.name for path in root.iterdir()} <= {"mstar10_jpeg", "mstar_phoenix"}
    paths = list(root.glob("mstar_phoenix/*/*"))
    paths += [path for group in root.glob("mstar10_jpeg/*/*") for path in sorted(group.iterdir())[:3]]
    for index, path in enumerate(paths):
        content = path.read_bytes()
        if b"PhoenixHeader" in content[:32]:
            keys = (b"PhoenixHeaderLength", b"NumberOfRows", b"NumberOfColumns")
            start, rows, columns = (int(content.partition(key + b"=")[2].split()[0]) for key in keys)
            pixels = np.frombuffer(content, ">f4", rows * columns, start).reshape(rows, columns)
        else:
            pixels = np.array(Image.open(path).convert("L"))
        write(folder, {f"real/{index:03}{path.suffix}": content, f"plain/{index:03}.tif": tiff(pixels.astype("f4"))})
    real, plain = (predictions(recognise(server, trained, folder / name, "cpu")) for name in ("real", "plain"))
    assert [row["status"] for row in real] == ["ok"] * len(paths)
    assert [(row["nearest"], row["score"]) for row in real] == [(row["nearest"], row["score"]) for row in plain]
    assert len({row["score"] for row in real}) > 1


STRAYS = {"Thumbs.db": b"x", "__MACOSX/bar/._000.png": b"x", "set/bar/.DS_Store": b"x", "set/notes.txt": b"x"}


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", None])
def test_archives_wrappers_and_strays_change_nothing(server, folder, trained, form):
    nested = {f"set/{name}".replace("post/", "post/serial 9/"): pixels for name, pixels in FILES.items()}
    source = write(folder / "top", {**nested, **STRAYS})
    if form:
        source = folder / os.path.basename(shutil.make_archive(str(folder.path / "chips"), form, source.path))
    result = server.run("sar-train", {"chips": source, **SMALL}, "cpu")
    assert result.content("model") == trained.content("model")
    assert (result.report["skipped_files"], result.report["overall_accuracy"]) == (4, None)
    assert "predictions" not in result.outputs
    again = recognise(server, trained, source)
    assert [row["file"] for row in predictions(again)] == list(nested)
    assert (again.report["skipped_files"], again.report["overall_accuracy"]) == (4, 1)


def test_a_single_chip_a_flat_folder_and_unknown_ones(server, device, folder, trained):
    write(folder / "flat", {"a.png": ONE, "cross.png": np.eye(30, dtype=np.uint8) * 255})
    single = recognise(server, trained, folder / "flat" / "a.png", device)
    assert single.content("predictions").startswith(b"file,class,nearest,score,status\na.png,bar,bar,0.")
    assert single.document["predictions"]["type"].startswith("text/csv")
    flat = recognise(server, trained, folder / "flat", device)
    assert [row["class"] for row in predictions(flat)] == ["bar", "unknown"]
    assert predictions(flat)[1]["nearest"] in flat.report["classes"]
    assert (flat.report["unknown_chips"], flat.report["overall_accuracy"], flat.report["confusion"]) == (1, None, None)
    assert [one["predicted_chips"] for one in flat.report["per_class"]] == [1, 0, 0]
    assert recognise(server, trained, folder / "flat", device, unknown_beyond=100).report["unknown_chips"] == 0
    mixed = recognise(server, trained, write(folder, {"block/b.png": ONE}), device).report
    assert (mixed["test_chips"], mixed["overall_accuracy"]) == (1, 0)
    assert "2 chips lie in no folder" in mixed["warnings"][0]


BAD = {
    "cut.jpg": (encoded(ONE, "JPEG", quality=95)[:-60], "damaged", "cut short"),
    "cut.png": (encoded(ONE)[:-200], "damaged", "cut short"),
    "cut.tif": (tiff(ONE)[:-200], "damaged", "cut short"),
    "cut.000": (phoenix(ONE)[:-200], "damaged", "cut short"),
    "header.000": (phoenix(ONE).replace(b"NumberOfRows", b"NumberOfCows"), "damaged", "NumberOfRows"),
    "garbled.000": (phoenix(ONE).replace(b"\nNumberOfRows= ", b"x\nNumberOfRows="), "damaged", "NumberOfColumns"),
    "native.000": (phoenix(ONE, bytes(8)).replace(b"length= 8", b"length= ?"), "damaged", "native_header_length"),
    "surplus.000": (phoenix(ONE) + bytes(8 * len(ONE)), "damaged", "wrong header"),
    "empty.jpg": (b"", "damaged", "empty"),
    "text.png": (b"not found", "damaged", "not a JPEG"),
    "nan.tif": (tiff(np.where(ONE > 150, np.nan, ONE)), "damaged", "not numbers"),
    "bands.tif": (tiff(np.stack([ONE, ONE]), planarconfig="separate"), "damaged", "2 bands"),
    "small.png": (encoded(ONE[:23]), "too-small", "x 23 pixels"),
    "large.png": (encoded(np.zeros((30, 4097), np.uint8)), "too-large", "4096"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_chip_fails_training_by_name(server, folder, name):
    problem = server.refuse(
        "sar-train", {"chips": write(folder, {**chips(0, 3), f"post/{name}": BAD[name][0]}), **SMALL}
    )
    assert problem["field"] == "chips"
    assert f"{folder.address}/post/{name}" in problem["detail"]
    assert BAD[name][2] in problem["detail"]


def test_recognition_goes_on_past_bad_chips(server, device, folder, trained):
    files = {**{f"bar/{name}": case[0] for name, case in BAD.items()}, "bar/good.png": ONE}
    result = recognise(server, trained, write(folder, files), device)
    rows = {row["file"]: (row["class"], row["nearest"], row["status"]) for row in predictions(result)}
    assert rows == {
        **{f"bar/{name}": ("", "", case[1]) for name, case in BAD.items()},
        "bar/good.png": ("bar", "bar", "ok"),
    }
    assert (result.report["failed_chips"], result.report["test_chips"], result.report["overall_accuracy"]) == (
        len(BAD),
        1,
        1,
    )
    assert all(BAD[failure["file"][4:]][2] in failure["detail"] for failure in result.report["failures"])
    assert str(folder.path) not in json.dumps(result.report)


def test_chips_with_random_damage_each_get_a_row(server, folder, trained):
    rng, files = np.random.default_rng(0), {}
    for i, clean in enumerate([encoded(ONE, "JPEG"), encoded(ONE), tiff(ONE), phoenix(ONE)] * 60):
        content = np.frombuffer(clean, np.uint8).copy()
        content[rng.integers(0, 400, 2)] = rng.integers(0, 256, 2)
        files[f"{i:03}.tif"] = content.tobytes()
    rows = predictions(recognise(server, trained, write(folder, files), "cpu"))
    assert [row["file"] for row in rows] == list(files)
    assert {"ok", "damaged"} <= {row["status"] for row in rows}


def test_names_stay_text_in_a_spreadsheet(server, folder):
    @settings(max_examples=15, deadline=None, derandomize=True, database=None)
    @given(st.text('=+-@\t\r\n",; aé(', min_size=1, max_size=5))
    def check(name):
        shutil.rmtree(folder.path / "set", ignore_errors=True)
        source = write(folder / "set", {f"{name}/{name}.png": ONE, "z/z.png": ONE.T})
        result = server.run("sar-train", {"chips": source, "test_chips": source, "crop": 24}, "cpu")
        row = next(row for row in predictions(result) if row["class"] != "z")
        safe = "'" + name if name.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else name
        assert (row["file"], row["class"], row["nearest"], row["status"]) == (f"{safe}/{name}.png", safe, safe, "ok")
        assert name in result.report["classes"]

    check()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a/1.png", "a/2.png"], "only one class"),
        (["1.png", "2.png"], "only one class"),
        (["a/1.png", "b/1.png", "c/Thumbs.db"], "class c is empty"),
        (["a/1.png", "b/notes.txt"], "class b is empty"),
        (["a/1.png", "b/1.png", "loose.png"], "loose.png lies outside"),
        (["a/1.png", "unknown/1.png"], "Rename it"),
        (["train/a/1.png", "test/a/1.png"], "`test_chips`"),
        (["a/notes.txt"], "holds no chips"),
        ([f"{i}/1.png" for i in range(257)], "over 256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrangements(server, folder, names, words):
    files = {name: ONE if name.endswith(".png") else b"text" for name in names}
    problem = server.refuse("sar-train", {"chips": write(folder, files), "crop": 24})
    assert problem["field"] == "chips"
    assert words in problem["detail"]


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("inputs", "field"),
    [
        ({"components": 60, "shift": 0}, "components"),
        ({"lda_scores": 5}, "lda_scores"),
        ({"features": "nmf", "normalization": "standard"}, "normalization"),
        ({"iterations": 101}, "iterations"),
        ({"class_weights": [1, 2]}, "class_weights"),
        ({"test_chips": "/files/sar-chips/bar"}, "test_chips"),
    ],
    ids=str,
)
def test_bad_inputs(server, inputs, field):
    assert server.refuse("sar-train", {"chips": "/files/sar-chips", **SMALL, **inputs})["field"] == field


def test_nmf_takes_no_negative_values(server, folder):
    inputs = {"chips": write(folder, FILES), **SMALL}
    model = server.run("sar-train", {**inputs, "features": "nmf"})
    write(folder, {"bar/decibels.tif": tiff(20 * np.log10((ONE + 1.0) / 475))})
    assert "bar/decibels.tif has negative values" in server.refuse("sar-train", {**inputs, "features": "nmf"})["detail"]
    assert predictions(recognise(server, model, folder / "bar" / "decibels.tif"))[0]["status"] == "negative"
    assert server.run("sar-train", inputs).report["training_chips"] == 61


def test_a_model_of_another_kind_or_a_damaged_one_is_refused(server, folder, trained):
    cube, labels = fields(0)
    image = save(folder / "image.npy", cube)
    other = server.run("svm-train", {"image": image, "labels": save(folder / "labels.npy", labels)})

    def refusal(model):
        problem = server.refuse("sar-recognize", {"chips": "/files/sar-chips", "model": model})
        assert problem["field"] == "model"
        return problem["detail"]

    assert "needs sar" in refusal(other.href("model"))
    assert "of kind sar" in server.refuse("svm-classify", {"image": image, "model": trained.href("model")})["detail"]
    stored, tensors = load_model(trained.content("model"))
    for change in ({"crop": 25}, {"crop": 10**6}, {"features": "lda"}, {"classes": ["a", 2, "c"]}, {"svm": {}}):
        metadata = {"kind": "sar", "format_version": "1", "settings": json.dumps({**stored, **change})}
        detail = refusal(server.upload("damaged-sar", safetensors.numpy.save(tensors, metadata)))
        assert "impossible" in detail or "Train the model again" in detail
