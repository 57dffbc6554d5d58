"""Finding the transform: against maps that the tests apply themselves, and on real pairs."""

import numpy as np
import pytest
from raster_forms import save_tiff
from register_scenes import distance, ground, placed, register, similarity, view


def found(server, folder, device, reference, target, **inputs):
    return register(server, folder, device, reference, target, ["report"], **inputs).report


def refusal(server, folder, device, reference, target, **inputs):
    np.save((folder / "reference.npy").path, reference)
    np.save((folder / "target.npy").path, target)
    files = {"reference": folder / "reference.npy", "target": folder / "target.npy"}
    return server.refuse("register", files | inputs, device)


@pytest.mark.parametrize("seed", range(4))
def test_random_transforms_come_within_a_twentieth_of_a_pixel(server, folder, device, seed):
    random = np.random.default_rng(seed)
    scale, angle = 2 ** random.uniform(-1, 1), random.uniform(-180, 180)
    scene, shape = ground((150, 170, 5), seed), (random.integers(90, 130), random.integers(90, 130))
    true = similarity(scale, angle, shape, random.uniform(65, 95, 2))
    report = found(server, folder, device, scene, view(scene, true, shape))
    assert distance(report["matrix"], true, shape) < 0.05
    assert report["scale"] == pytest.approx(scale, rel=1e-3)
    assert report["angle"] == pytest.approx(angle, abs=0.05)
    assert report["confidence"] > 0.999
    assert report["standard_error"] < 0.05
    assert "shift_pixels" not in report


@pytest.mark.parametrize("scale", [pytest.param(0.5, marks=pytest.mark.slow), 1, 2])
def test_a_shift_along_the_axes_has_no_bias(server, folder, device, data, scale):
    """Here every pixel has the same fraction, so the errors of interpolation do not average out."""
    cube = np.load(data("hyperspectral/indian_pines/Indian_pines_corrected.npy").path)[..., ::16].astype("f4")
    true = similarity(scale, 0, (64, 64), (70.22, 74.8))
    report = found(server, folder, device, cube, view(cube, true, (64, 64)))
    assert distance(report["matrix"], true, (64, 64)) < 0.05


@pytest.mark.parametrize(("scale", "side"), [(1 / 6, 145), (8, 18)])
@pytest.mark.slow
def test_indian_pines_at_the_ends_of_its_range(server, folder, device, data, scale, side):
    cube = np.load(data("hyperspectral/indian_pines/Indian_pines_corrected.npy").path)[..., ::8].astype("f4")
    true = similarity(scale, 127, (side, side), (70, 75))
    report = found(server, folder, device, cube, view(cube, true, (side, side)))
    assert distance(report["matrix"], true, (side, side)) < 0.2


@pytest.mark.slow
def test_hyfm_alone_finds_a_near_scale_and_refuses_a_far_one(server, folder, device):
    scene, shape = ground((200, 200, 3), 5), (200, 200)
    near, far = similarity(0.7, -100, shape, (104, 97)), similarity(0.14, 33, shape, (60, 150))
    report = found(server, folder, device, scene, view(scene, near, shape), method="hyfm")
    assert report["found_by"] == "hyfm"
    assert distance(report["matrix"], near, shape) < 0.05
    assert "`method`" in refusal(server, folder, device, scene, view(scene, far, shape), method="hyfm")["detail"]
    report = found(server, folder, device, scene, view(scene, far, shape))
    assert report["found_by"] == "wide"
    assert distance(report["matrix"], far, shape) < 0.1


@pytest.mark.parametrize("bands", [1, 3, 12])
def test_other_bands_gains_and_signs(server, folder, device, bands):
    scene, shape = ground((140, 140, 12), 6), (100, 120)
    true = similarity(0.8, 200, shape, (66, 72))
    mixed = view(scene, true, shape) @ np.random.default_rng(bands).normal(-300, 300, (12, bands)) + 1e6
    assert distance(found(server, folder, device, scene, mixed)["matrix"], true, shape) < 0.1


def test_clouds_gaps_dead_bands_and_undeclared_borders(server, folder, device):
    scene, shape = ground((260, 260, 4), 7), (240, 240)
    true = similarity(1.1, 21, shape, (135, 125))
    target = view(scene, true, shape)
    target += 3000 * np.clip(ground((240, 240, 1), 8, grain=10) / 100 - 10, 0, 1)
    target[..., 2] = target[::17] = np.nan
    rows, columns = np.indices((260, 260))
    scene[rows + 2 * columns < 150] = -9999
    assert distance(found(server, folder, device, scene, target)["matrix"], true, shape) < 0.1


@pytest.mark.parametrize(("centre", "angle", "share"), [((260, 110), 0, 0.19), ((190, 185), 70, 0.33)])
@pytest.mark.slow
def test_partial_overlap(server, folder, device, centre, angle, share):
    scene, shape = ground((400, 400, 1), 9), (200, 200)
    true = similarity(1, angle, shape, centre)
    report = found(server, folder, device, scene[:200, :200], view(scene, true, shape))
    assert distance(report["matrix"], true, shape) < 0.1
    assert report["overlap"] == pytest.approx(share, abs=0.05)


@pytest.mark.slow
def test_a_stretch_is_refused_unless_the_transform_is_affine(server, folder, device):
    scene, shape = ground((260, 260, 1), 10), (220, 220)
    true = similarity(1, 10, shape, (130, 130)) @ np.array([[1.03, 0.02, -4], [0, 0.97, 3], [0, 0, 1]])
    target = view(scene, true, shape)
    assert "affine" in refusal(server, folder, device, scene, target)["detail"]
    assert distance(found(server, folder, device, scene, target, transform="affine")["matrix"], true, shape) < 0.05


QUICK_TO_REFUSE = ("flat", "ramp", "repeating", "no data", "tiny")


def hopeless_pairs():
    scene, rows = ground((128, 250, 1), 11), np.arange(128.0)[:, None, None]
    noise = np.random.default_rng(0).normal(0, 1, (2, 128, 128, 1))
    stripes, tiles = np.tile(scene[:, :1], (1, 128, 1)), np.tile(scene[:32, :32], (5, 5, 1))
    ramp = 5 + rows + 2 * rows.transpose(1, 0, 2)
    gaps = (rows + np.arange(128)[:, None] // 7) % 16 > 4
    return {
        "unrelated": (scene, ground((100, 100, 1), 12), "No match"),
        "mirrored": (scene[:, :128], scene[:, 127::-1], "No match"),
        "same gaps": (scene[:, :128] * gaps, ground((128, 128, 1), 13) * gaps, "No match"),
        "barely overlapping": (scene[:, :128], scene[:, 124:], "overlap"),
        "flat": (scene, np.full((64, 64), 7.0), "flat"),
        "ramp": (ramp, ramp + 1, "flat"),
        "stripes": (stripes + noise[0], stripes + noise[1], "parallel lines|more than one way"),
        "repeating": (tiles, tiles[7:107, 9:109], "more than one way"),
        "no data": (scene, np.full((64, 64), np.nan), "nearly empty"),
        "tiny": (scene, scene[:8, :40], "at least 10"),
    }


@pytest.mark.parametrize(
    "case",
    [case if case in QUICK_TO_REFUSE else pytest.param(case, marks=pytest.mark.slow) for case in hopeless_pairs()],
)
def test_a_pair_with_no_single_answer_is_refused(server, folder, device, case):
    reference, target, phrases = hopeless_pairs()[case]
    problem = refusal(server, folder, device, reference, target)
    assert (problem["status"], problem["field"]) == (400, "target")
    assert any(phrase in problem["detail"] for phrase in phrases.split("|")), problem


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_unrelated_parts_of_a_real_scene_are_refused(server, folder, device, data, seed):
    cube = np.load(data("hyperspectral/indian_pines/Indian_pines_corrected.npy").path)
    random = np.random.default_rng(seed)
    cube = np.rot90(cube, seed)[..., random.choice(200, [1, 3, 20][seed % 3], replace=False)]
    cut, side = random.integers(50, 95), random.integers(24, 50)
    assert refusal(server, folder, device, cube[:cut], cube[cut : cut + side, :side])["status"] == 400


@pytest.mark.parametrize(
    ("fill", "bands", "grain", "share"),
    [(-9999, 1, 6, 0.25), (0, 20, 6, 0.25), (65535, 3, 0.3, 0.1), (-9999, 1, 1, 0.002)],
)
@pytest.mark.slow
def test_a_shared_mask_of_undeclared_fill_is_not_matched(server, folder, device, fill, bands, grain, share):
    blobs = ground((150, 150, 1), 20, grain=grain)
    mask = blobs > np.quantile(blobs, 1 - share)
    mask[[0, 0, -1, -1], [0, -1, 0, -1]] = False
    scene = ground((170, 170, bands), 21)
    reference, moved, unrelated = (
        np.where(mask, fill, image) for image in (scene[:150, :150], scene[13:163, 20:], ground((150, 150, bands), 22))
    )
    matrix = found(server, folder, device, reference, moved)["matrix"]
    np.testing.assert_allclose(matrix, [[1, 0, 20], [0, 1, 13]], atol=0.1)
    assert refusal(server, folder, device, reference, unrelated)["status"] == 400


def test_the_same_request_gives_the_same_matrix(server, folder, device):
    scene = ground((120, 120, 4), 14)
    target = view(scene, similarity(1.3, 50, (80, 80), (60, 60)), (80, 80))
    first, second = (found(server, folder, device, scene, target)["matrix"] for _ in range(2))
    assert first == second


def georeferenced(server, folder, device, reference, target, outputs=("report",)):
    for name, (image, *place) in (("reference.tif", reference), ("target.tif", target)):
        save_tiff((folder / name).path, image.astype("f4"), extratags=placed(*place))
    files = {"reference": folder / "reference.tif", "target": folder / "target.tif"}
    return server.run("register", files, device, outputs)


@pytest.mark.parametrize("shift", [(1.3, -0.6), (-31.5, 20.25)])
def test_the_shift_beyond_the_georeferencing(server, folder, device, shift):
    scene, shape = ground((300, 300, 2), 15), (100, 100)
    target = view(scene, similarity(2, 0, shape, np.add((140, 160), shift)), shape)
    first, second = (scene, 32633, (5e5, 4e6), 10), (target, 32633, (5e5 + 400, 4e6 - 600), 20)
    report = georeferenced(server, folder, device, first, second).report
    assert (report["found_by"], report["warnings"]) == ("georeferencing", [])
    assert report["shift_pixels"] == pytest.approx(shift, abs=0.1)
    assert report["shift_map"] == pytest.approx((10 * shift[0], -10 * shift[1]), abs=1)


@pytest.mark.slow
def test_wrong_georeferencing_is_overruled_with_a_warning(server, folder, device):
    scene = ground((128, 128, 1), 16)
    first, second = (scene, 32633, (5e5, 4e6), 10), (np.rot90(scene), 32633, (6e5, 4e6), 10)
    report = georeferenced(server, folder, device, first, second).report
    assert report["angle"] == pytest.approx(90, abs=0.01)
    assert "georeferencing" in report["warnings"][0]


def test_another_crs_that_no_affine_map_follows(server, folder, device):
    """The reference is in Web Mercator, whose formulas are short, and the target in degrees."""
    radius, pixel, corner, shift = 6378137, 4000, (1e6, 9e6), (2.4, -1.2)
    scene = ground((300, 300, 1), 17, grain=1.5)
    rows, columns = np.indices((220, 400)) + 0.5
    longitude, latitude = np.radians(9.2 + 0.025 * columns), np.radians(62.4 - 0.025 * rows)
    x = (radius * longitude - corner[0]) / pixel + shift[0]
    y = (corner[1] - radius * np.log(np.tan(np.pi / 4 + latitude / 2))) / pixel + shift[1]
    target = view(scene, None, None, positions=(x, y))
    first, second = (scene, 3857, corner, pixel), (target, 4326, (9.2, 62.4), 0.025)
    result = georeferenced(server, folder, device, first, second, ["report", "image"])
    assert result.report["shift_pixels"] == pytest.approx(shift, abs=0.05)
    assert result.report["matrix_error"] > 2
    inside = (slice(30, 270), slice(30, 270))
    assert np.corrcoef(result.raster("image")[inside].ravel(), scene[inside].ravel())[0, 1] > 0.99


@pytest.mark.slow
def test_two_dates_of_sentinel_2(server, device, data):
    pair = data("registration/sentinel2")
    files = {
        "reference": pair / "ref_S2A_20160608T153121_T33UUU_sub.jp2",
        "target": pair / "tgt_S2A_20160529T153631_T33UUU_sub.jp2",
    }
    for method in ("auto", "hyfm"):
        report = server.run("register", files | {"method": method}, device, ["report"]).report
        assert np.hypot(*np.subtract(report["shift_pixels"], (-0.65, 1.75))) < 0.3


def test_a_cube_against_a_photograph(server, device, data):
    pair = data("registration/salton_sea")
    photograph, cube = (pair / "salton_sea_roi_3.2015.jpg").address, (pair / "salton_sea_roi.mat").address + "#I"
    for reference, target, scale in ((photograph, cube, 10.5), (cube, photograph, 1 / 10.5)):
        report = server.run("register", {"reference": reference, "target": target}, device, ["report"]).report
        assert report["scale"] == pytest.approx(scale, rel=0.03)
