"""No file that a user supplies makes the server open one of its own, or another user's.

Each lure points at three places in turn: another user's files, the state folder, and a folder that the sandbox
lets every worker read, where only the readers' own care protects. inotify tells whether anything there is opened.
"""

import contextlib
import ctypes
import io
import json
import os
import shutil
import signal
import stat
import tarfile
import uuid
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from harness import ROOT, Location, Server
from people import add_user
from raster_forms import save_envi
from stand_in import StandIn

SECRET = 23_456
CUBE = np.full((16, 16, 1), SECRET, "i2")
OWN = np.ones((16, 16), "i2")
LANDSAT = ROOT / "samples/landsat7"
IN_OPEN = 0x20


def plant(folder):
    folder.mkdir(parents=True)
    save_envi(folder / "secret.img", CUBE)
    tifffile.imwrite(folder / "secret.tif", CUBE[..., 0])
    with h5py.File(folder / "secret.h5", "w") as file:
        file["band"] = CUBE[..., 0]
    (folder / "secret.tfw").write_text(f"1\n0\n0\n-1\n{SECRET}.5\n0\n")
    (folder / "secret.xml").write_text(f"<PAMDataset><GeoTransform>{SECRET},1,0,0,0,-1</GeoTransform></PAMDataset>")
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    top = tmp_path_factory.mktemp("confinement")
    (top / "drop").mkdir()
    system = plant(top / "system/private")
    libraries = os.pathsep.join([str(system.parent), os.environ.get("LD_LIBRARY_PATH", "")])
    with Server(top, {"drop": top / "drop"}, ["--gpus=none"], environment={"LD_LIBRARY_PATH": libraries}) as server:
        ann, server.bob = add_user(server), add_user(server)
        for file in system.iterdir():
            ann.upload(f"private/{file.name}", file)
        server.secrets = [ann.home / "files/private", plant(server.state / "private"), system]
        assert ann.run("inspect", {"image": "/files/private/secret.hdr"}).report["max"] == [SECRET]
        yield server


@contextlib.contextmanager
def watch_opens(folder):
    """Gives a function that returns inotify's events since its last call."""
    library = ctypes.CDLL(None)
    with open(library.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert library.inotify_add_watch(events.fileno(), bytes(folder), IN_OPEN) >= 0
        yield lambda: events.read(1 << 16)


def vrt(source):
    return f"""<VRTDataset rasterXSize="16" rasterYSize="16">
<VRTRasterBand dataType="Int16" band="1" subClass="VRTRawRasterBand">
<SourceFilename>{source}/secret.img</SourceFilename></VRTRasterBand></VRTDataset>"""


def virtual_raster(here, there):
    for name in ("a.vrt", "a.tif", "a.img"):
        (here / name).write_text(vrt(there))
        yield "inspect", {"image": name}


def virtual_sidecars(here, there):
    tifffile.imwrite(here / "a.tif", OWN)
    for ending in ("ovr", "msk"):
        (here / f"a.tif.{ending}").write_text(vrt(there))
    yield "inspect", {"image": "a.tif"}


def named_overviews(here, there):
    item = f'<Item name="OVERVIEW_FILE" domain="OVERVIEWS">{there}/secret.tif</Item>'
    tifffile.imwrite(here / "a.tif", OWN, extratags=[(42112, "s", 0, f"<GDALMetadata>{item}</GDALMetadata>", True)])
    yield "inspect", {"image": "a.tif"}
    tifffile.imwrite(here / "b.tif", OWN)
    item = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{there}/secret.tif</MDI></Metadata>'
    (here / "b.tif.aux.xml").write_text(f"<PAMDataset><SRS>{there}/secret.tfw</SRS>{item}</PAMDataset>")
    yield "inspect", {"image": "b.tif"}


def mtl_band_names(here, there):
    [mtl] = LANDSAT.glob("*MTL.txt")
    [band] = LANDSAT.glob("*B1.TIF")
    for index, name in enumerate([there, "../" * 20 + str(there), f"/vsisubfile/0,{there}"]):
        (here / f"{index}_MTL.txt").write_text(mtl.read_text().replace(band.name, f"{name}/secret.tif"))
        yield "calibrate", {"scene": f"{index}_MTL.txt", "bands": [1], "quantity": "radiance"}


def hdf5_links(here, there):
    with h5py.File(here / "a.h5", "w") as file:
        file["external"] = h5py.ExternalLink(f"{there}/secret.h5", "band")
        file["group"] = h5py.ExternalLink(f"{there}/secret.h5", "/")
        file["soft"] = h5py.SoftLink("/group/band")
        file.create_dataset("raw", OWN.shape, "i2", external=[(f"{there}/secret.img", 0, OWN.nbytes)])
        layout = h5py.VirtualLayout(OWN.shape, "i2")
        layout[:] = h5py.VirtualSource(f"{there}/secret.h5", "band", OWN.shape)
        file.create_virtual_dataset("virtual", layout)
    for variable in ("", "external", "group/band", "soft", "raw", "virtual"):
        yield "inspect", {"image": f"a.h5#{variable}"}


def archive_entries(here, there):
    save_envi(here / "a.img", OWN[..., None])
    header = (here / "a.hdr").read_bytes()
    for index, (kind, packing) in enumerate([(tarfile.SYMTYPE, ""), (tarfile.LNKTYPE, ""), (tarfile.SYMTYPE, "gz")]):
        with tarfile.open(here / f"{index}.tar", f"w:{packing}") as archive:
            link = tarfile.TarInfo("a.tif")
            link.type, link.linkname = kind, f"{there}/secret.tif"
            archive.addfile(link)
        yield "inspect", {"image": f"{index}.tar"}
    with tarfile.open(here / "through.tgz", "w:gz") as archive:
        link, member = tarfile.TarInfo("folder"), tarfile.TarInfo("folder/secret.hdr")
        link.type, link.linkname, member.size = tarfile.SYMTYPE, str(there), len(header)
        archive.addfile(link)
        archive.addfile(member, io.BytesIO(header))
    yield "inspect", {"image": "through.tgz"}
    for index, name in enumerate([there, "../" * 20 + str(there)]):
        with zipfile.ZipFile(here / f"{index}.zip", "w") as archive:
            archive.writestr(f"{name}/secret.hdr", header)
        yield "inspect", {"image": f"{index}.zip"}
    with zipfile.ZipFile(here / "link.zip", "w") as archive:
        link = zipfile.ZipInfo("a.img")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, f"{there}/secret.img")
        archive.writestr("a.hdr", header)
    yield "inspect", {"image": "link.zip"}


def vector_sources(here, there):
    tifffile.imwrite(here / "a.tif", np.ones((16, 16, 2), "i2"), photometric="minisblack", planarconfig="contig")
    (here / "a.tfw").write_text("1\n0\n0\n-1\n0\n0\n")
    source = f"<SrcDataSource>{there}/secret.xml</SrcDataSource>"
    (here / "a.vrt").write_text(f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>')
    yield "svm-train", {"image": "a.tif", "labels": "a.vrt"}
    point = {"type": "Feature", "properties": {"c": 1}, "geometry": {"type": "Point", "coordinates": [1, -1]}}
    crs = {"name": {"name": f"{there}/secret.tfw"}, "link": {"href": f"file://{there}/secret.tfw"}}
    for kind, properties in crs.items():
        shapes = {"type": "FeatureCollection", "crs": {"type": kind, "properties": properties}, "features": [point]}
        (here / f"{kind}.geojson").write_text(json.dumps(shapes))
        yield "svm-train", {"image": "a.tif", "labels": f"{kind}.geojson"}


def symbolic_links(here, there):
    """Only someone with a login can make these, in a data folder."""
    (here / "chips/one").mkdir(parents=True)
    (here / "scene").mkdir()
    [mtl], [band] = LANDSAT.glob("*MTL.txt"), LANDSAT.glob("*B1.TIF")
    shutil.copy(mtl, here / "scene")
    save_envi(here / "own.img", OWN[..., None])
    shutil.copy(here / "own.hdr", here / "data.hdr")
    shutil.copy(here / "own.img", here / "header.img")
    tifffile.imwrite(here / "a.tif", OWN)
    links = {"file.tif": "secret.tif", "folder": "", "data.img": "secret.img", "header.hdr": "secret.hdr"}
    links |= {"a.tfw": "secret.tfw", "a.tif.aux.xml": "secret.xml", "a.tif.msk": "secret.tif", "a.hdr": "secret.hdr"}
    links |= {"chips/one/1.tif": "secret.tif", "chips/two": "", f"scene/{band.name}": "secret.tif"}
    for name, target in links.items():
        (here / name).symlink_to(there / target)
    for name in ("file.tif", "folder/secret.tif", "data.hdr", "header.img", "a.tif"):
        yield "inspect", {"image": name}
    yield "sar-train", {"chips": "chips"}
    for scene in ("scene", f"scene/{mtl.name}"):
        yield "calibrate", {"scene": scene, "bands": [1], "quantity": "radiance"}


LURES = [virtual_raster, virtual_sidecars, named_overviews, mtl_band_names, hdf5_links, archive_entries, vector_sources]


@pytest.mark.parametrize("lure", [*LURES, symbolic_links])
def test_lure_opens_nothing(lab, lure):
    for there in lab.secrets:
        here = Location(lab.data["drop"], "/data/drop") / uuid.uuid4().hex
        here.path.mkdir()
        attempts, folder = list(lure(here.path, there)), here.address
        if lure in LURES:
            folder = f"/files/{here.path.name}"
            for file in here.path.iterdir():
                lab.bob.upload(f"{here.path.name}/{file.name}", file)
        with watch_opens(there) as opened:
            for process, inputs in attempts:
                files = {
                    name: f"{folder}/{inputs[name]}" for name in ("image", "scene", "chips", "labels") if name in inputs
                }
                reply = lab.bob.execute(process, inputs | files)
                assert reply.status < 500, reply.content
                assert b"has no input" not in reply.content
                assert f"[{SECRET}".encode() not in reply.content
                assert not opened(), (there, inputs, reply.content)
            (there / "secret.img").read_bytes()
            assert opened()


def test_addresses_reach_nothing_of_anothers(lab):
    up = f"/../../{lab.secrets[0].parents[1].name}/files/private/secret.tif"
    for address in (
        f"/files{up}",
        "/files" + up.replace(".", "%2e"),
        "/files/private/secret.tif",
        f"{lab.secrets[0]}/secret.tif",
    ):
        lab.bob.request("GET", address).problem()
        lab.bob.request("DELETE", address).problem()
        assert lab.bob.execute("inspect", {"image": address}).problem(400)["field"] == "image"


def test_sandbox_stops_what_the_checks_miss(lab):
    """A link that changes after the daemon has looked at it gets past every check but the kernel's."""
    here = Location(lab.data["drop"], "/data/drop") / "swapped.tif"
    for there in lab.secrets[:2]:
        tifffile.imwrite(here.path, OWN)
        assert lab.bob.run("inspect", {"image": here}).report["max"] == [1]
        [worker] = [pid for pid in lab.workers() if bytes(lab.bob.home) in Path(f"/proc/{pid}/cmdline").read_bytes()]
        os.kill(worker, signal.SIGSTOP)
        try:
            job = lab.bob.submit("inspect", {"image": here})
            lab.bob.wait(job, ["running"])
            here.path.unlink()
            here.path.symlink_to(there / "secret.tif")
        finally:
            os.kill(worker, signal.SIGCONT)
        assert lab.bob.wait(job)["status"] == "failed", there
        here.path.unlink()


def test_no_users_where_the_sandbox_could_not_part_them(tmp_path):
    service = StandIn(tmp_path)
    hidden = dict(service.environment)
    exposed = service.environment = hidden | {"GDAL_DATA": f"relative:{tmp_path}"}
    with service:
        assert (
            "state folder lies where" in service.request("POST", "/users", json={"name": "ann"}).problem(409)["detail"]
        )
    service.environment = hidden
    with service:
        add_user(service)
    service.environment = exposed
    assert "state folder lies where" in service.launch().stderr
