"""Sea-Bird's converted casts (.cnv), and its short names for columns."""

import re
from dataclasses import replace
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import Table

_FIELD_WIDTH = 11
# Each short name's quantity, and its unit where the file gives none.
_NAMES = {
    "dep[sf]m": ("depth", "m"),
    "dep[sf]f": ("depth", "ft"),
    "dep[sf]": ("depth", "not given"),
    "pr(d|s|50)?m": ("sea pressure", "dbar"),
    "pr(d|s|50)?e": ("sea pressure", "psi"),
    "pr": ("sea pressure", "not given"),
    "t(0|1|4|v2|nc)?90c?": ("temperature", "C"),
    "t(0|1|4|v2|nc)?90f": ("temperature", "F"),
    "t(0|1|4|v2|nc)?68c?": ("temperature 68", "C"),
    "t(0|1|4|v2|nc)?68f": ("temperature 68", "F"),
    "sal(00|11)": ("salinity", "psu"),
    "c(ond)?[01]s/m": ("conductivity", "S/m"),
    "c(ond)?[01]ms/cm": ("conductivity", "mS/cm"),
    "c(ond)?[01]us/cm": ("conductivity", "uS/cm"),
    "sv[cdw]m1?": ("sound speed", "m/s"),
    "sv[cdw]f1?": ("sound speed", "ft/s"),
    "sv[cdw]": ("sound speed", "not given"),
}


def read_cnv(path: Path, text: str) -> Table | None:
    """None if the text has no Sea-Bird list of columns."""
    names = re.findall(r"^#\s+name\s+\d+\s+=\s+(.*?)\s*$", text, re.MULTILINE)
    if not names:
        return None
    if re.search(r"^# file_type = binary", text, re.MULTILINE):
        raise HcalocError(f"{path} is a binary .cnv. Convert it to ASCII with Sea-Bird's Translate.")
    lines = text.splitlines()
    rows = {}
    for n, line in enumerate(lines, 1):
        if line.strip("\x1a \t") and not line.lstrip().startswith(("*", "#")):
            cells = line.split()
            if len(cells) != len(names) and len(line.rstrip()) == _FIELD_WIDTH * len(names):  # full fields touch
                cells = [line[i * _FIELD_WIDTH : (i + 1) * _FIELD_WIDTH].strip() for i in range(len(names))]
            if len(cells) != len(names):
                raise HcalocError(
                    f"{path}, line {n}: {len(cells)} values, and the header names {len(names)}. Mend or remove it."
                )
            rows[n] = cells
    if not rows:
        raise HcalocError(f"{path} has a header and no scans. Convert the cast again.")
    return Table(path, names, list(rows.values()), list(rows), "\n".join(lines[: min(rows) - 1]))


def with_plain_titles(table: Table) -> Table:
    """Short names become titles with units. Of two sensors or formulas for one quantity, the first is used."""
    header, seen = [], set()
    for title in table.header:
        short, colon, described = title.partition(":")
        short = re.split(r"\s*[(\[]", short)[0]
        known = next((named for name, named in _NAMES.items() if re.fullmatch(name, short, re.IGNORECASE)), None)
        stated = re.search(r"[(\[](?:.*,)?(.*?)[)\]]", title)
        if known is None and colon and stated:  # go by "Depth [salt water, m]"
            known = (re.split(r"[,\[]", described)[0].strip().lower(), "")
        if known is None:
            header.append(short if colon else title)
            continue
        quantity = known[0].removesuffix(" 68").replace("velocity", "speed")
        header.append(f"{'second ' * (quantity in seen)}{known[0]} ({stated[1].strip() if stated else known[1]})")
        seen.add(quantity)
    return replace(table, header=header)
