"""An archive, however it was packed, gives what its folder gives; one that cannot is refused with the cause."""

import gzip
import io
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import tifffile
from sar_chips import chips, encoded, write
from sar_oracle import predictions

RENAMED = {"bar": "été 湖", "block": "long name " * 12 + "1", "post": "long name " * 12 + "2"}
FILES = {f"{RENAMED[name[:-8]]}/{name[-7:]}": encoded(pixels) for name, pixels in chips(0, 4).items()}
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)


def tiff(pixels=PIXELS):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels)
    return stream.getvalue()


def tar(members, form=tarfile.GNU_FORMAT, **details):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=form) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            for key, value in {"size": len(content), **details}.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return stream.getvalue()


def in_two_streams(content):
    return gzip.compress(content[:5000]) + gzip.compress(content[5000:])


PACKINGS = {
    "gnu.tar": tar,
    "pax.tar": lambda members: tar(members, tarfile.PAX_FORMAT),
    "ustar.tar": lambda members: tar(members, tarfile.USTAR_FORMAT),
    "large-ids.tar": lambda members: tar(members, uid=1 << 30, gid=1 << 30, mtime=-1),
    "dotted.tar": lambda members: tar((f"./{name}", content) for name, content in members),
    "absolute.tar": lambda members: tar((f"/{name}", content) for name, content in members),
    "pax.tgz": lambda members: gzip.compress(tar(members, tarfile.PAX_FORMAT)),
    "streams.tar.gz": lambda members: in_two_streams(tar(members)),
    "late.tar.gz": lambda members: gzip.compress(tar([*((f".{i}", b"") for i in range(995)), *members])),
    "deflated.zip": zipped,
    "stored.zip": lambda members: zipped(members, zipfile.ZIP_STORED),
}


def train(server, source):
    result = server.run("sar-train", {"chips": source, "test_chips": source, "crop": 24, "components": 4}, "cpu")
    return result.content("model"), predictions(result)


def test_long_and_foreign_names_survive_every_packing(server, folder):
    expected = train(server, write(folder / "clean", FILES))
    assert sorted(row["file"] for row in expected[1]) == sorted(FILES)
    for name, pack in PACKINGS.items():
        assert train(server, write(folder, {name: pack(FILES.items())}) / name) == expected, name


def test_a_sparse_member_keeps_its_holes(server, folder):
    pixels = np.zeros((600, 512), np.uint8)
    pixels[300] = 7
    np.save(folder.path / "dense.npy", pixels)
    subprocess.run(["cp", "--sparse=always", "dense.npy", "a.npy"], cwd=folder.path, check=True)
    subprocess.run(["tar", "--sparse", "-cf", "a.tar", "a.npy"], cwd=folder.path, check=True)
    assert server.run("inspect", {"image": folder / "a.tar"}).report["mean"] == pytest.approx([pixels.mean()])


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def with_number(content, at, number):
    """Sets one of GNU's fields for a sparse member, which only some readers heed."""
    header = bytearray(content[:512])
    header[at : at + 12], header[148:156] = b"%011o\0" % number, b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    return bytes(header) + content[512:]


REAL_SIZE, FIRST_PIECE_PLACE, FIRST_PIECE_SIZE = 483, 386, 398
ONE = [("a.tif", tiff())]
FAULTS = {
    "climbs.tar": (lambda: tar([("x/../../a.tif", tiff())]), "leads out of the archive"),
    "climbs.zip": (lambda: zipped([("../a.tif", tiff())]), "leads out of the archive"),
    "symbolic.tar": (lambda: tar([("a.tif", b"")], type=tarfile.SYMTYPE, linkname="b.tif"), "is a link"),
    "hard.tar": (lambda: tar([("a.tif", b"")], type=tarfile.LNKTYPE, linkname="b.tif"), "is a link"),
    "twice.tar": (lambda: tar([*ONE, ("a.tif", tiff(PIXELS.T))]), "name of another entry"),
    "twice-dotted.tar": (lambda: tar([*ONE, ("./a.tif", tiff(PIXELS.T))]), "name of another entry"),
    "two-sizes.tar": (lambda: with_number(tar(ONE), REAL_SIZE, 9), "damaged"),
    "piece-outside.tar": (lambda: with_number(tar([("a.txt", b"text"), *ONE]), FIRST_PIECE_PLACE, 99), "damaged"),
    "piece-moved.tar": (
        lambda: with_number(with_number(tar(ONE), FIRST_PIECE_PLACE, 1), FIRST_PIECE_SIZE, len(tiff())),
        "damaged",
    ),
    "below-a-file.zip": (lambda: zipped([*ONE, ("a.tif/b.tif", tiff())]), "name of another entry"),
    "long.tar": (lambda: tar([("n" * 300 + ".tif", tiff())]), "too long a name"),
    "between-members.tar": (lambda: tar([("a.txt", bytes(512)), *ONE])[:1024], "cut short"),
    "second-header.tar": (lambda: flipped(tar([("a.txt", bytes(512)), *ONE]), 1030), "damaged"),
    "one-bit.tar.gz": (lambda: flipped(gzip.compress(tar(ONE), 0), 3000), "damaged"),
    "no-checksum.tar.gz": (lambda: gzip.compress(tar(ONE))[:-6], "cut short"),
    "one-bit.zip": (lambda: flipped(zipped(ONE, zipfile.ZIP_STORED), 3000), "damaged"),
    "empty.zip": (lambda: zipped([]), "damaged"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_named(server, folder, name):
    pack, words = FAULTS[name]
    problem = server.refuse("inspect", {"image": write(folder, {name: pack()}) / name})
    assert (problem["status"], problem["field"]) == (422, "image")
    assert words in problem["detail"]
