"""Every hyperspectral and registration set is read, reduced and, where it has labels, classified."""

import h5py
import numpy as np
import pytest
import scipy.io
from raster_checks import assert_figures, assert_preview_shows, inspect

pytestmark = pytest.mark.slow
RASTERS = (".hdr", ".npy", ".mat", ".tif", ".nc", ".gis", ".jp2", ".jpg")
# Files that hold several rasters, and those that have no components.
VARIABLES = {"salton_sea_roi.mat": "#I", "Jasper_GT.mat": "#A"}
CONSTANT = ("ang20140912t192359_corr_v1c_img_400-410_10-20", "f080702t01p00r08rdn")
SETS = ["indian_pines", "jasper_ridge", "muufl_crop", "enmap_potsdam", "envi_aviris_ng_radiance"]
SETS += ["envi_aviris_pycoal", "envi_emit", "corn_kernel", "neon_harv", "emit_netcdf"]
SETS = [f"hyperspectral/{name}" for name in SETS] + ["registration/sentinel2", "registration/salton_sea"]


@pytest.mark.parametrize("name", SETS)
def test_every_raster_is_reduced(server, data, name):
    folder = data(name)
    paths = [path for path in sorted(folder.path.rglob("*")) if path.suffix.lower() in RASTERS]
    assert paths
    for path in paths:
        image = f"{folder.address}/{path.relative_to(folder.path)}{VARIABLES.get(path.name, '')}"
        reply = server.execute("pca", {"image": image, "components": 1}, outputs=["report"])
        if path.name.startswith(CONSTANT):
            assert reply.problem(400)["detail"].startswith(("The image has no comp", "The image has no valid")), (
                path.name
            )
            continue
        report = reply.expect(200).json()["report"]["value"]
        assert report["eigenvalues"][0] > 0, path.name
        assert report["pixels"] > report["nodata_pixels"], path.name


def test_emit(server, data):
    file = data("hyperspectral/emit_netcdf/EMIT_L1B_OBS_001_20220827T060753_9999999_999.nc")
    with h5py.File(file.path) as opened:
        arrays = {"": opened["obs"][:], "#location/elev": opened["location/elev"][:][:, :, None]}
    for name, cube in arrays.items():
        result = inspect(server, file.address + name)
        assert_figures(result.report, np.where(cube == -9999, np.nan, cube))
        assert_preview_shows(result, cube)
        # The file's own transform is that of its look-up table, not of the swath.
        assert (result.report["transform"], result.report["warnings"]) == (None, [])


def test_indian_pines_with_erdas_labels(server, data):
    folder = data("hyperspectral/indian_pines")
    labels = np.fromfile((folder / "92AV3GT.GIS").path, "u1", offset=128).reshape(145, 145)
    inputs = {"image": folder / "Indian_pines_corrected.npy", "labels": folder / "92AV3GT.GIS"}
    result = server.run("svm-train", inputs | {"train_fraction": 0.03, "c": 100, "gamma": 0.005})
    assert np.array_equal(result.raster("split") > 0, labels > 0)
    assert np.mean(result.raster("classes")[labels > 0] == labels[labels > 0]) > 0.6


def test_muufl_with_its_own_mask(server, data):
    file = data("hyperspectral/muufl_crop/an_hsi_image_sub_for_demo.mat")
    stored = scipy.io.loadmat(file.path)
    pixels = stored["hsi_img_sub"][stored["mask_sub"] > 0].astype("f8")
    report = server.run("pca", {"image": file, "mask": file, "components": 3}).report
    np.testing.assert_allclose(report["eigenvalues"], np.linalg.eigvalsh(np.cov(pixels.T))[:-4:-1], rtol=1e-4)
