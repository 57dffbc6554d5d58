"""The daemon's JSON encoder, against Python's decoder."""

import math
import random
import struct


def test_any_text_and_number_come_back_as_they_went(service):
    chance = random.Random(1)
    letters = [*map(chr, range(1, 130)), *"\u2028µ🛰\ufeff"]
    bands = ["".join(chance.choices(letters, k=chance.randrange(40))) for _ in range(500)] + [-(2**63), 2**63 - 1]
    gains = [gain for gain in struct.unpack("500d", chance.randbytes(4000)) if abs(gain) <= 1e300]
    gains += [0.0, -0.0, 1.0, 1e15, 1e16, 0.1, 1 / 3, 2.0**-1022]
    inputs = service.run("copy", {"image": service.upload("a", b"1"), "bands": bands, "gains": gains}).report["inputs"]
    assert inputs["bands"] == bands
    assert [(gain, math.copysign(1, gain)) for gain in inputs["gains"]] == [(g, math.copysign(1, g)) for g in gains]
    assert {type(gain) for gain in inputs["gains"]} == {float}
