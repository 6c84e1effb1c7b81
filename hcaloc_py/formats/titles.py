"""The titles of a table's columns, and their units."""

import math
import re
import unicodedata

Units = dict[str, float]  # each unit's size. A title that gives no unit has that of ""

METRES: Units = {"": 1, "m": 1, "km": 1000, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "yd": 0.9144, "nmi": 1852}
METRES |= {"inch": 0.0254}
DEGREES: Units = {"": 1, "deg": 1, "rad": 180 / math.pi}

_SPELLINGS = {
    r"met(er|re)s?": "m",
    r"kilomet(er|re)s?": "km",
    r"centimet(er|re)s?": "cm",
    r"millimet(er|re)s?": "mm",
    r"feet|foot": "ft",
    r"inches": "inch",
    r"yards?|yds": "yd",
    r"degrees?|degs": "deg",
    r"radians?": "rad",
    r"secs?|seconds?": "s",
    r"mins|minutes?": "min",
    r"hrs?|hours?": "h",
    r"mps|milliseconds?": "ms",
    r"db|decibars?|dbars": "dbar",
    r"siemens": "s",
    r"millisiemens": "ms",
    r"microsiemens": "us",
    r"celsius|centigrade": "c",
    r"fahrenheit": "f",
    r"kelvin": "k",
    r"number|num|nr": "no",
    r"in|per|decimal|coord(inate)?s?": "",
}
# Remarks that change neither what a column holds nor its unit.
_REMARKS = re.compile(
    r"(salt|fresh|sea|(?<![a-z])in).?water|its.?90|pss.?78|teos.?10|wgs.?84"
    r"|chen.?millero|del ?grosso|wilson|mackenzie|medwin|unesco"
    r"|practical salinity (scale|units?)|below (the )?(sea )?surface"
)
_QUANTITY = re.compile(
    r"([xyzct]|[en])(m|s|km|ft|ms)?$|dep|time|date|lat|lon|east(ing|m|ft|$)|north(ing|m|ft|$)|az|bearing|range|dist"
    r"|sound|speed|vel|sv|pres|temp|sal|elev|chan|jday|ctd(prs|tmp|sal)"
)
# After a quantity's name, these make the title that of something else: "range rate", "depth flag".
OTHER_QUANTITY = re.compile(
    r"err(or)?|std|sd|sigma|unc\w*|acc\w*|flag|qc|qf|quality|rate|zone|id|no|ref|hem\w*|dir\w*|water|bottom|seabed"
)


def normalised(text: str) -> str:
    """With one character for each of the degree sign, the minus sign and the prime."""
    text = unicodedata.normalize("NFKC", text.replace("\N{MASCULINE ORDINAL INDICATOR}", "°"))
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{PRIME}", "'")


def words(title: str) -> list[str]:
    """In lower case, with one spelling for each unit."""
    title = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", title).lower()
    title = _REMARKS.sub(" ", title).replace("°", " deg ").replace("\N{GREEK SMALL LETTER MU}", "u")
    title = re.sub(r"(?<=s)\W?-1\b", "", title.replace("#", " no "))
    title = re.sub(r"([(\[_/]|\b[xyz] |depth )in\W*$", r"\1inch", title)
    found = re.findall(r"[^\W_]+", title)
    spelt = (next((short for long, short in _SPELLINGS.items() if re.fullmatch(long, word)), word) for word in found)
    return list(filter(None, spelt))


def plain(title: str) -> str:
    return "".join(words(title))


def names_quantity(title: str) -> bool:
    """Whether it starts like the title of a column that some reader uses."""
    return bool(_QUANTITY.match(plain(title)))
