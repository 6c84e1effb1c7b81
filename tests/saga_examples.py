"""The sea data among SAGA's examples, in a folder for each trial, with a config for those that conf/ lacks."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

RUNS = {
    "elba": ("snap/elba", "snaprd/elbard"),
    "sea/whale": ("snap/whale",),
    "sea/asiaex": ("snap/jasa2006/asiaexcsdm135",),
    "sea/mapex": ("snap/jasa2007/f195hla_oS1_gm",),
}
# The spread of the water's depth, the frequencies, and the limits of the source's range and depth.
SITES = {
    "sea/whale": (1, [104, 164, 208, 248, 312, 412, 468, 512, 720, 804], [0.1, 2], [1, 22]),
    "sea/asiaex": (2, [195, 295, 395], [0.5, 5], [5, 100]),
    "sea/mapex": (2, [300, 320, 340, 360, 380], [0.6, 3], [5, 105]),
}
SITE = """
ocean.file = "{run}.dat"
array.positions = "{run}.{array}"
uncertainty = {{ water_depth_m = {0}, array_depth_m = 1, array_tilt_deg = {tilt} }}
signal = {{ frequencies_hz = {1}, snr_db = 0, snr_over = "bin" }}
source = {{ range_km = {2}, depth_m = {3}, max_speed_m_s = 0, max_depth_rate_m_s = 0 }}
"""


@cache
def linked_examples(saga_root):
    scratch = TemporaryDirectory(prefix="saga-examples-")
    for trial, runs in RUNS.items():
        (folder := Path(scratch.name) / trial).mkdir(parents=True)
        for path in (saga_root / "examples" / (run + suffix) for run in runs for suffix in (".dat", ".in")):
            (folder / path.name).symlink_to(path.resolve(strict=True))
        if trial in SITES:
            array, tilt = "dat" if "mapex" in trial else "in", {"sea/asiaex": 8, "sea/whale": 2}.get(trial, 0)
            (folder / "site.toml").write_text(SITE.format(*SITES[trial], run=path.stem, array=array, tilt=tilt))
    return scratch
