"""Landsat calibration in NumPy and double precision, written from the formulas, to check the server against."""

import datetime
import math
import re

import numpy as np
import tifffile
from PIL import Image

ESUN = {
    ("5", "MS"): {"1": 1824, "2": 1570, "3": 1249, "4": 853.4},
    ("5", "TM"): {"1": 1983, "2": 1796, "3": 1536, "4": 1031, "5": 220.0, "7": 83.44},
    ("7", "ET"): {"1": 1997, "2": 1812, "3": 1533, "4": 1039, "5": 230.8, "7": 84.90, "8": 1362},
}
THERMAL_CONSTANTS = {"5": (607.76, 1260.56), "7": (666.09, 1282.71)}
THERMAL_BANDS = {"MS": (), "TM": ("6",), "ET": ("6_VCID_1", "6_VCID_2"), "OL": ("10", "11")}
MODERN_KEYS = {
    r"BAND6([12])(?=_FILE|$)": r"BAND6_VCID_\1",
    r"^BAND(\w+)_FILE_NAME": r"FILE_NAME_BAND_\1",
    "^LMAX_BAND": "RADIANCE_MAXIMUM_BAND_",
    "^LMIN_BAND": "RADIANCE_MINIMUM_BAND_",
    "^QCALMAX_BAND": "QUANTIZE_CAL_MAX_BAND_",
    "^QCALMIN_BAND": "QUANTIZE_CAL_MIN_BAND_",
    "^ACQUISITION_DATE": "DATE_ACQUIRED",
    "_SCAN_TIME": "_TIME",
}


def read_tiff(path):
    """Pillow decodes LZW without imagecodecs, but has no float64."""
    with tifffile.TiffFile(path) as tiff:
        if tiff.pages[0].compression != tifffile.COMPRESSION.LZW or tiff.pages[0].dtype == np.float64:
            return tiff.asarray()
    with Image.open(path) as image:
        return np.asarray(image)


def sun_distance(moment):
    """By Kepler's equation, from the perihelion of 2000 and the anomalistic year."""
    mean = 2 * math.pi * (moment - datetime.datetime(2000, 1, 4, 0, 10)).total_seconds() / 86400 / 365.259636
    eccentric = mean
    for _ in range(5):
        eccentric = mean + 0.016709 * math.sin(eccentric)
    return 1 - 0.016709 * math.cos(eccentric)


class Scene:
    def __init__(self, mtl):
        self.folder = mtl.parent
        self.keys = {}
        for key, value in re.findall(r'(\w+)(?:": | = |>)"?([^"<>,{\n]+)', mtl.read_text()):
            modern = key
            for old, new in MODERN_KEYS.items():
                modern = re.sub(old, new, modern)
            self.keys[modern] = value.strip()
        self.spacecraft, self.sensor = self.keys["SPACECRAFT_ID"][-1], self.keys["SENSOR_ID"][:2]
        listed = [match[1] for key in self.keys if (match := re.fullmatch(r"FILE_NAME_BAND_(\d.*)", key))]
        self.bands = sorted(listed, key=lambda band: (int(band.split("_")[0]), band))

    def path(self, band):
        return self.folder / self.keys[f"FILE_NAME_BAND_{band}"]

    def constant(self, stem, band):
        return float(self.keys[f"{stem}_BAND_{band}"])

    def numbers(self, band):
        numbers = read_tiff(self.path(band)).astype(float)
        return np.where(numbers > 0, numbers, np.nan)

    def radiance(self, band):
        stems = ("RADIANCE_MAXIMUM", "RADIANCE_MINIMUM", "QUANTIZE_CAL_MAX", "QUANTIZE_CAL_MIN")
        high, low, top, bottom = (self.constant(stem, band) for stem in stems)
        return (high - low) / (top - bottom) * (self.numbers(band) - bottom) + low

    def reflectance(self, band):
        sine = math.sin(math.radians(float(self.keys["SUN_ELEVATION"])))
        if f"REFLECTANCE_MULT_BAND_{band}" in self.keys:
            scaled = self.constant("REFLECTANCE_MULT", band) * self.numbers(band)
            return (scaled + self.constant("REFLECTANCE_ADD", band)) / sine
        moment = datetime.datetime.fromisoformat(f"{self.keys['DATE_ACQUIRED']} {self.keys['SCENE_CENTER_TIME'][:8]}")
        distance = float(self.keys.get("EARTH_SUN_DISTANCE", sun_distance(moment)))
        return math.pi * self.radiance(band) * distance**2 / (ESUN[self.spacecraft, self.sensor][band] * sine)

    def dos1(self, band, fraction=1e-4):
        reflectance = self.reflectance(band)
        ordered = np.sort(reflectance[np.isfinite(reflectance)])
        return reflectance - ordered[max(math.ceil(fraction * ordered.size), 1) - 1] + 0.01

    def temperature(self, band):
        if f"K1_CONSTANT_BAND_{band}" in self.keys:
            k1, k2 = self.constant("K1_CONSTANT", band), self.constant("K2_CONSTANT", band)
        else:
            k1, k2 = THERMAL_CONSTANTS[self.spacecraft]
        radiance = self.radiance(band)
        return k2 / np.log(k1 / np.where(radiance > 0, radiance, np.nan) + 1)

    def outputs(self, quantity):
        """Each output, as [band, row, column]."""
        stacks = {}
        for band in self.bands:
            if self.path(band).exists():
                thermal = band in THERMAL_BANDS[self.sensor]
                name = "thermal" if thermal else "panchromatic" if band == "8" else "image"
                method = "temperature" if thermal and quantity != "radiance" else quantity
                stacks.setdefault(name, []).append(getattr(self, method)(band))
        return {name: np.stack(bands) for name, bands in stacks.items()}
