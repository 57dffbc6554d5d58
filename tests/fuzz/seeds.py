"""Writes the first inputs of each fuzz target: seeds.py FOLDER fills FOLDER/TARGET/."""

import io
import itertools
import json
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path


def mtl():
    def modern(band):
        figures = {"RADIANCE_MAXIMUM": 191.6, "RADIANCE_MINIMUM": -6.2, "QUANTIZE_CAL_MAX": 255, "QUANTIZE_CAL_MIN": 1}
        return {f"FILE_NAME_BAND_{band}": "saved.TXT", **{f"{key}_BAND_{band}": x for key, x in figures.items()}}

    old = {"BAND61_FILE_NAME": "b", "LMAX_BAND61": 17, "LMIN_BAND61": 0, "QCALMAX_BAND61": 255, "QCALMIN_BAND61": 1}
    gains = {"RADIANCE_MULT": 0.01, "RADIANCE_ADD": -60, "REFLECTANCE_MULT": 2e-5, "REFLECTANCE_ADD": -0.1}
    gains |= {"K1_CONSTANT": 774.8, "K2_CONSTANT": 1321.0, "FILE_NAME": "b"}
    for spacecraft, sensor, keys in [
        ("Landsat7", "ETM+", {**old, "ACQUISITION_DATE": "2009-04-15", "SCENE_CENTER_SCAN_TIME": "23:39:26.9Z"}),
        ("LANDSAT_5", "TM", {**modern(1), "DATE_ACQUIRED": "1987-08-02", "DATA_TYPE": "L1T"}),
        ("LANDSAT_1", "MSS", {**modern(4), "PRESENT_BAND_4": "Y", "EARTH_SUN_DISTANCE": 1.007}),
        ("LANDSAT_9", "OLI_TIRS", {"PROCESSING_LEVEL": "L1TP", **{f"{key}_BAND_10": x for key, x in gains.items()}}),
    ]:
        group = {"SPACECRAFT_ID": spacecraft, "SENSOR_ID": sensor, "SUN_ELEVATION": 37.9, **keys}
        lines = "".join(f"  {key} = {json.dumps(value)}\n" for key, value in group.items())
        yield f"GROUP = A\n{lines}END_GROUP = A\nEND\n"
        yield json.dumps({"A": group}, indent=1)
        yield '<?xml version="1.0"?>\n<A>\n' + "".join(f"<{key}>{x}</{key}>\n" for key, x in group.items()) + "</A>"


def phoenix():
    for width, height, native in [(1, 1, 0), (3, 2, 0), (2, 5, 16)]:
        header = (
            f"\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00150\nnative_header_length= {native}\n"
            f"NumberOfColumns= {width}\nNumberOfRows= {height}\n[EndofPhoenixHeader]\n"
        )
        yield header.ljust(150 + native).encode() + bytes(range(8 * width * height))


def npy():
    types = ["|b1", "|i1", "<u2", ">i4", "<f4", ">f8"]
    for index, (descr, fortran) in enumerate(itertools.product(types, [False, True])):
        version, shape = 1 + index % 3, (2, 3, 4) if index % 5 else (4, 6)
        header = f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n".encode()
        length = struct.pack("<H" if version == 1 else "<I", len(header))
        yield bytes([version, 0]) + length + header + bytes(range(24 * int(descr[2])))


def envi():
    extras = [
        "wavelength = {0.4, 0.5,\n 0.6}\nwavelength units = Micrometers\nbbl = {1, 0, 1}\ndata ignore value = -9999",
        "band names = {a, b, c}\nclass names = {none, corn}\ndescription = {two\nlines}\n; a note\nfile type = ENVI",
        "data gain values = {1, 2, 3}\ndata offset values = {0, 0, 1}\nheader offset = 7\nfile compression = 0",
    ]
    for interleave, code, extra in zip(["bsq", "bil", "BIP"], [1, 12, 4], extras, strict=True):
        layout = f"data type = {code}\ninterleave = {interleave}\nbyte order = 1"
        yield f"samples = 2\nlines = 4\nbands = 3\n{layout}\n{extra}"


def mat():
    def part(order, kind, content):
        return struct.pack(order + "2I", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(order, name, shape, samples, kind=6):
        parts = [(6, struct.pack(order + "2I", kind, 0)), (5, struct.pack(f"{order}{len(shape)}i", *shape))]
        return part(order, 14, b"".join(part(order, *one) for one in [*parts, (1, name), (2, bytes(samples))]))

    for order, mark in [("<", b"IM"), (">", b"MI")]:
        cube = matrix(order, b"cube", (2, 3, 4), range(24), 11)
        yield mark + cube + matrix(order, b"wavelength", (1, 4), range(200, 204))
        yield mark + struct.pack(order + "2I", 15, len(packed := zlib.compress(cube, 0))) + packed
        sides = matrix(order, b"nRow", (1, 1), [2]) + matrix(order, b"nCol", (1, 1), [3])
        yield mark + matrix(order, b"Y", (4, 6), range(24), 7) + sides


def netcdf_file(version, records):
    def count(number):
        return number.to_bytes(8 if version == 5 else 4, "big")

    def counted(content, size=1):
        return count(len(content) // size) + content + bytes(-len(content) % 4)

    def listed(tag, items):
        return struct.pack(">I", tag) + count(len(items)) + b"".join(items)

    def variable(name, axes, kind, begin, **attributes):
        values = {
            str: lambda x: b"\0\0\0\2" + counted(x.encode()),
            float: lambda x: b"\0\0\0\6" + counted(struct.pack(">d", x), 8),
        }
        described = listed(12, [counted(key.encode()) + values[type(x)](x) for key, x in attributes.items()])
        place = struct.pack(">I", kind) + count(0) + begin.to_bytes(4 if version == 1 else 8, "big")
        return counted(name) + count(len(axes)) + b"".join(map(count, axes)) + described + place

    lengths = {b"wavelength": 0 if records else 4, b"y": 2, b"x": 3}
    variables = [
        variable(b"wavelength", [0], 3, 700, units="nm"),
        variable(b"cube", [0, 1, 2], 3, 704, scale_factor=0.5, add_offset=1.0, _FillValue=7.0),
        variable(b"y", [1], 3, 780),
        variable(b"x", [2], 3, 784),
    ]
    dimensions = listed(10, [counted(name) + count(length) for name, length in lengths.items()])
    header = bytes([version]) + count(records) + dimensions + listed(0, []) + listed(11, variables)
    return header.ljust(697, b"\0") + bytes(range(100))


def netcdf():
    return itertools.starmap(netcdf_file, itertools.product([1, 2, 5], [0, 4]))


def archive():
    for names in [["a.tif", "./d/b.txt"], ["é/" + "long" * 30 + ".hdr"], ["d/e/a.png", "d/.hidden.png"]]:
        for form in [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]:
            stream = io.BytesIO()
            with tarfile.open(fileobj=stream, mode="w", format=form) as tar:
                for member in map(tarfile.TarInfo, names):
                    member.size = 5
                    tar.addfile(member, io.BytesIO(b"bytes"))
            yield stream.getvalue()[:3072]
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as packed:
            for name, method in zip(names, [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED], strict=False):
                packed.writestr(zipfile.ZipInfo(name), b"bytes" * 9, method)
        yield stream.getvalue()


def settings():
    yield "[server]\nlisten = [::1]:0\nslots = 2 ; a note\nidle = 1.5m\nmemory = 2 GiB\ngpus = 0,1\ntimeout = none\n"
    yield "[quota]\ndisk = 500M\nrunning = 3\n[data lab]\npath = .\nusers = ada, bo\n[cluster]\nlauncher = mpirun\n"
    yield "# hosts\nlocalhost slots=2\nnode-1.lab slots=4 max_slots=8\nlocalhost\n"


def safetensors():
    for tensors in [{}, {"a": ("F32", [2, 1], 8)}, {"a": ("U8", [3], 3), "b": ("F64", [], 8), "c": ("I16", [0, 7], 0)}]:
        header, end = {"__metadata__": {"kind": "net", "format_version": "2", "settings": '{"gain": [0.25]}'}}, 0
        for name, (dtype, shape, size) in tensors.items():
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
            end += size
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(range(end))


def ranges():
    for size, text in itertools.product([0, 1000, 2**63], ["0-0", "5-", "-7", "1-2,4-5", "9" * 20 + "-" + "9" * 21]):
        yield struct.pack("<Q", size) + f"bytes={text}".encode()


def paths():
    yield from (f"/files/{name}" for name in ["a.tif", "sub/b.tif", "new/%C3%A9 1", "out/e.tif", "other", "%2e%2e/x"])
    yield from (f"/data/lab/{name}" for name in ["c.tif", "here/in", "out/d.tif", "loop", "../lab2/d.tif"])
    yield from ["/data/lab2/d.tif", "/files2/e.tif", "/jobs/1/results/image"]


VALUES = {"count": 10, "gains": [0.5, -1, 0.30000000000000004], "smooth": True, "mode": "b", "bands": ["red", 4]}


def request():
    image = {"inputs": {"image": "/files/a.tif"}}
    outputs = {"image": {"format": {"mediaType": "image/png"}, "transmissionMode": "reference"}, "report": {}}
    run = {"device": "cuda", "priority": 2.0, "timeout": 900, "label": "é", "save_to": "/files/kept"}
    step = {"process": "http://server/processes/all", **image, "outputs": {"image": {}}}
    for body in [
        {"inputs": {"image": {"href": "http://server/data/lab/c.tif#x"}, **VALUES}},
        {"inputs": {"image": {"stack": ["/files/a.tif", "/files/sub/b.tif"]}, "count": {"value": 1e1}}},
        {"inputs": {"image": step, "others": ["/files/sub/", {"process": "all", "inputs": {"image": step}}]}},
        {"inputs": {"image": "/files/out/e.tif", "others": "/jobs/1/results/image", "cont": 1}},
        {**image, "outputs": outputs, "response": "raw", "run": run},
        {**image, "run": {"ranks": 2, "balance": "even"}, "subscriber": {"successUri": "http://server/"}},
    ]:
        yield json.dumps(body)


def orders():
    file = {"address": "/files/a.mat", "path": "a.mat", "variable": "x"}
    yield json.dumps({"image": file, **VALUES})
    yield json.dumps({"image": {"stack": [file] * 3}, "others": [file, {"stack": [file]}], "count": None})


def messages():
    def say(kind, **members):
        return json.dumps({"type": kind, "job": "@", **members})

    def failure(kind, **members):
        return say("failed", error={"kind": kind, "field": "image", "detail": "No."}, **members)

    def done(file):
        return say("done", report={"mean": [0.1, 1e300]}, outputs={"image": {"file": file, "media": "image/png"}})

    ready = say("ready", sandbox="none")
    for device, lines in itertools.product(
        "01",
        [
            [ready, say("progress", fraction=0.5, message="reading"), say("log", text="é"), done("a.png")],
            [ready, say("reserve", memory="device", bytes=1 << 30), say("trimmed", free=1 << 34), done("b.png")],
            [ready, say("reserve", memory="host", bytes=1 << 50), failure("out-of-memory", lacked={"host": 1 << 33})],
            [ready, failure("out-of-memory", lacked={"device": 1 << 33}), failure("invalid-input")],
            [ready, failure("device-fault")],
            [say("broken", error={"kind": "out-of-memory"})],
        ],
    ):
        yield device + "\n".join(lines)
    yield struct.pack("<I", len(ready)) + ready.encode()


TARGETS = {
    "archive": archive,
    "envi": envi,
    "mat": mat,
    "messages": messages,
    "mtl": mtl,
    "netcdf": netcdf,
    "npy": npy,
    "orders": orders,
    "paths": paths,
    "phoenix": phoenix,
    "range": ranges,
    "request": request,
    "safetensors": safetensors,
    "settings": settings,
}

if __name__ == "__main__":
    for target, seeds in TARGETS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
