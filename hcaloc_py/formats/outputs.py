"""The kinds of file that commands write, and how to tell an earlier output from a user's own file."""

import hashlib
import os
import re
import struct
import zipfile
from functools import partial
from pathlib import Path

from hcaloc_py.files import OutputKind

SOUND_MARK = "Simulated by hcaloc"
TRACK_PLOT_MARK = "A track drawn by hcaloc"
FRAME_PLOT_MARK = "A frame drawn by hcaloc"
FITTED_CONFIG_MARK = "# Fitted by hcaloc calibrate. Digest of the lines below: "

_END_BYTES = 2**16
_IMAGES = (".png", ".pdf", ".svg", ".jpg")
_TRACK_TITLES = {"time_s", "azimuth_deg", "range_km", "depth_m", "range_se_km", "depth_se_m", "fit", "status"}
_TRACK_TITLE = re.compile(r"[a-z_]+_(deg|km|m|s|hz|db|utc)|fit|status|ambiguity|recording|source|offset_\w+")
_EXPORTED = {"features", "utt", "targets", "eigenvectors", "frequencies_hz", "sensors_m"}
_W64_JUNK = b"junk" + bytes.fromhex("f3acd3118cd100c04f8edb8a")


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_END_BYTES)


def _ends(path: Path) -> bytes:
    """The start and the end, which is where formats keep their metadata."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _END_BYTES))
        return _head(path) + stream.read()


def _is_track(path: Path) -> bool:
    """One to which a user has added a column is theirs."""
    titles = _head(path).partition(b"\n")[0].decode(errors="replace").split(",")
    return set(titles) >= _TRACK_TITLES and all(map(_TRACK_TITLE.fullmatch, titles))


def _is_simulated_truth(path: Path) -> bool:
    """Besides its titles, it has a row a second from zero, and every number as `csv_text` writes it."""
    titles, *rows = _head(path).split(b"\n")
    number = rb"(\d+\.\d+|\d(\.\d+)?e-\d+),"
    shape = re.fullmatch(rb"time_s,azimuth_deg,range_km,depth_m,lead_deg(,source)?", titles)
    if not shape or len(rows) < 3:
        return False
    if not all(re.fullmatch(4 * number + rb"[-+.e\d]+" + rb",\d" * bool(shape[1]), row) for row in rows[:-1]):
        return False
    times_s = [float(row.partition(b",")[0]) for row in rows[:-1] if not shape[1] or row.endswith(b",1")]
    return len(times_s) > 1 and times_s[0] == 0 < times_s[1] <= 1


def _is_sensor_table(path: Path) -> bool:
    titles = b"sensor,east_m,north_m,depth_m,(latitude_deg,longitude_deg,)?fitted_gain_db,fitted_phase_deg,"
    return bool(re.match(titles + b"east_se_m,north_se_m,gain_se_db,phase_se_deg,fault\n", _head(path)))


def marked_config(text: str) -> str:
    """With a first line that stays true until the user edits the rest, and so makes it theirs."""
    return f"{FITTED_CONFIG_MARK}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n{text}"


def _is_fitted_config(path: Path) -> bool:
    if not _head(path).startswith(FITTED_CONFIG_MARK.encode()):
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == marked_config(text.partition("\n")[2])


def _is_geojson(path: Path) -> bool:
    start = rb'\{"type":"FeatureCollection","features":\[\{"type":"Feature","geometry":\{[^}]*\},'
    return bool(re.match(start + rb'"properties":\{"role":"array"\}', re.sub(rb"\s", b"", _head(path))))


def _is_plot(mark: str, path: Path) -> bool:
    return mark.encode() in _ends(path)


def _is_export(path: Path) -> bool:
    from scipy.io.matlab import MatReadError, whosmat

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = {name.removesuffix(".npy") for name in archive.namelist()}
        else:
            names = {name for name, *_ in whosmat(path)}
    except MatReadError, NotImplementedError, ValueError, TypeError, IndexError, OSError, zipfile.BadZipFile:
        return False
    return {"features", "utt"} <= names <= _EXPORTED


def _is_explanation(path: Path) -> bool:
    """They are the last in its table of contents, until a user adds their own."""
    return bool(
        re.search(rb"array_spreads\.npy.{46}time_s\.npy.{46}status\.npy.{46}reason\.npyPK\x05", _ends(path), re.DOTALL)
    )


def mark_w64(path: Path) -> None:
    """libsndfile writes no comment in W64, and reads a chunk after the samples as more of them.

    So the samples move up, and the mark is a chunk before them.
    """
    body = SOUND_MARK.encode().ljust(24, b"\0")
    chunk, start = _W64_JUNK + struct.pack("<Q", 24 + len(body)) + body, _head(path).index(b"data")
    with path.open("r+b") as stream:
        size = os.fstat(stream.fileno()).st_size
        for stop in range(size, start, -(2**24)):
            first = max(start, stop - 2**24)
            os.pwrite(stream.fileno(), os.pread(stream.fileno(), stop - first, first), first + len(chunk))
        os.pwrite(stream.fileno(), chunk, start)
        os.pwrite(stream.fileno(), struct.pack("<Q", size + len(chunk)), 16)


def _is_prepared(path: Path) -> bool:
    """Its folder has our description and archive. A table must also still be one of our numbered utterances."""
    description = path.with_name("features.json")
    if not (description.is_file() and path.with_name("feats.ark").is_file()):
        return False
    if not re.match(rb'\{\s*"system": "\w+",\s*"config": \{', _head(description)):
        return False
    if path.suffix in (".json", ".ark"):
        return True
    value = {"feats.scp": rb".*/feats\.ark:\d+", "targets.scp": rb".*/targets\.ark:\d+", "utt2num_frames": rb"\d+"}
    line = re.compile(rb"(\S+-\d{5,}) " + value.get(path.name, rb"\1"))
    return all(map(line.fullmatch, path.read_bytes().splitlines()))


def prepared_files(folder: Path) -> list[tuple[Path, OutputKind]]:
    names = "feats.scp", "feats.ark", "targets.scp", "targets.ark", "utt2spk", "spk2utt", "utt2num_frames"
    paths = [folder / name for name in (*names, "features.json")]
    return [(path, OutputKind("part of a labelled data directory", _is_prepared, (path.suffix,))) for path in paths]


def page_kind(command: str) -> OutputKind:
    mark = f'<meta name="generator" content="hcaloc {command}">'.encode()
    return OutputKind(f"a page of hcaloc {command}", lambda path: mark in _head(path), (".html", ".htm"))


DESIGN_PAGE, EXPLAIN_PAGE, SURVEY_PAGE = map(page_kind, ("design", "explain", "survey"))
EXPLAIN_ARRAYS = OutputKind("the arrays of hcaloc explain", _is_explanation, (".npz",))
TRACK = OutputKind("a track", _is_track)
SENSOR_TABLE = OutputKind("a sensor table", _is_sensor_table)
FITTED_CONFIG = OutputKind("an unedited config", _is_fitted_config, (".toml",))
GEOJSON = OutputKind("a track's GeoJSON", _is_geojson)
TRACK_PLOT = OutputKind("a track's plot", partial(_is_plot, TRACK_PLOT_MARK), _IMAGES)
FRAME_PLOT = OutputKind("a frame's plot", partial(_is_plot, FRAME_PLOT_MARK), _IMAGES)
EXPORT = OutputKind("an export of features", _is_export, (".npz", ".mat"))
SIMULATED_SOUND = OutputKind(
    "a simulated recording", lambda path: SOUND_MARK.encode() in _head(path), (".wav", ".w64", ".rf64")
)
SIMULATED_TRUTH = OutputKind("a simulation's truth", _is_simulated_truth)
