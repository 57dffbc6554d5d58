"""Each generation of MTL, in each form that users save it in, gives the clean scene's result."""

import io
import re
import tarfile

import numpy as np
import pytest
import tifffile
from landsat_oracle import Scene
from sar_chips import write

GENERATIONS = {
    "MSS": "mtl_only/LM50490251987214PAC00_MTL.txt",
    "before 2012": "l7_oldmtl_090081/L71090081_08120090415_MTL.txt",
    "pre-collection": "l5_pre_090081/LT50900812009097ASA00_MTL.txt",
    "pre-collection JSON": "l8_riotoa_139045/LC81390452014295LGN00_MTL.json",
    "Collection 1": "mtl_only/LE07_L1TP_112066_20020218_20170221_01_T1_MTL.txt",
    "Collection 2": "l8_c2_089074/LC08_L1GT_089074_20220506_20220512_02_T2_MTL.txt",
    "Collection 2 XML": "l7_c2_107068/LE07_L1TP_107068_20220310_20220405_02_T1_MTL.xml",
    "Collection 2 JSON": "l8_c2_089074/LC08_L1GT_089074_20220506_20220512_02_T2_MTL.json",
}
TEXTS = {
    "NUL padding": lambda text: text.ljust(65535, b"\0"),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "tabs and blank lines": lambda text: b"\n" + text.replace(b"  ", b"\t").replace(b"\n", b" \n\n").rstrip(),
    "bare END_GROUP": lambda text: re.sub(rb"END_GROUP.*", b"END_GROUP", text),
    "XML values on their own lines": lambda text: re.sub(rb">([^<\n]+)</", rb">\n    \1\n  </", text),
}
NAMES = {
    "extension in capitals": lambda name: re.sub(r"\.\w+$", lambda match: match[0].upper(), name),
    "lower case": str.lower,
    "upper case": str.upper,
    "a second download": lambda name: name.replace("_MTL.", "_MTL (1)."),
    "in a folder": lambda name: f"été 湖/{name}",
}


@pytest.fixture(params=GENERATIONS)
def scene(request, data):
    """The MTL's oracle and name, and the scene's files by name, with small made-up bands."""
    path = data(f"landsat/{GENERATIONS[request.param]}").path
    oracle, random, files = Scene(path), np.random.default_rng(0), {path.name: path.read_bytes().rstrip(b"\0")}
    for band in oracle.bands:
        top, stream = int(oracle.constant("QUANTIZE_CAL_MAX", band)), io.BytesIO()
        tifffile.imwrite(stream, random.integers(0, top + 1, (5, 7)).astype(np.min_scalar_type(top)))
        files[oracle.path(band).name] = stream.getvalue()
    return oracle, path.name, files


def calibrate(server, source, **inputs):
    """The report's coefficients, and the rasters."""
    result = server.run("calibrate", {"scene": source, **inputs}, "cpu")
    rasters = {name: result.content(name) for name in result.outputs if name not in ("report", "preview")}
    return [{**band, "file": None} for band in result.report["bands"]], rasters


def test_forms_agree(server, folder, scene):
    _, mtl, files = scene
    expected = calibrate(server, write(folder / "clean", files))
    for name, change in TEXTS.items():
        if change(files[mtl]) != files[mtl]:
            assert calibrate(server, write(folder / "clean", {mtl: change(files[mtl])}) / mtl) == expected, name
    for name, change in NAMES.items():
        renamed = {change(file): content for file, content in files.items()}
        assert calibrate(server, write(folder / name, renamed)) == expected, name

    text = TEXTS["NUL padding"](TEXTS["byte-order mark"](TEXTS["CRLF"](files[mtl])))
    source = write(folder / "all", {name.swapcase(): content for name, content in {**files, mtl: text}.items()})
    for name, mode in {"a.tar": "w", "a.tar.gz": "w:gz"}.items():
        with tarfile.open(folder.path / name, mode, format=tarfile.GNU_FORMAT) as archive:
            archive.add(source.path, ".")
        assert calibrate(server, folder / name) == expected, name


def test_absent_bands_and_night(server, folder, scene):
    oracle, mtl, files = scene
    whole = write(folder / "whole", files)
    kept = oracle.bands[1::2]
    some = {name: files[name] for name in (mtl, *(oracle.path(band).name for band in kept))}
    assert calibrate(server, write(folder / "some", some)) == calibrate(server, whole, bands=kept)

    text, count = re.subn(rb'(SUN_ELEVATION[ ="<>:]+)(?=\d)', rb"\1-", files[mtl])
    assert count == 1
    night = write(folder / "night", {**files, mtl: text})
    assert "below the horizon" in server.refuse("calibrate", {"scene": night})["detail"]
    assert calibrate(server, night, quantity="radiance") == calibrate(server, whole, quantity="radiance")
    if oracle.sensor != "MS":
        assert calibrate(server, night, bands="thermal") == calibrate(server, whole, bands="thermal")
