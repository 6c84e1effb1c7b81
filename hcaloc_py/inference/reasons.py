"""The verdict's tests in words."""

from hcaloc_py.inference.estimates import Status
from hcaloc_py.inference.verdict import Check

# What each test looks at, and why a row that fails it has no position.
_WORDS = {
    "noise": (
        "chance that noise alone fits as well",
        "noise alone would fit as well, with a chance of {value:.2g}. Check the frequencies and the channel order",
    ),
    "one_sided": ("heard in only half of the window", "the source starts or stops within this window"),
    "land": (
        "path crosses land",
        "the path to the best position crosses land. Check the chart and the array's heading",
    ),
    "chart": ("path leaves the chart", "the path to the best position leaves the chart. Give a wider one"),
    "misfit": (
        "share of the signal that is surely unexplained",
        "at least {value:.0%} of the signal is unexplained, and the limit is {limit:.0%}. See which tones and sensors "
        "fit worst, and widen [uncertainty] where the fit presses on it",
    ),
    "sidelobes": (
        "probability of far peaks",
        "other peaks, far from this one, have a probability of {value:.0%}, and the limit is {limit:.0%}. More tones, "
        "sensors or snapshots, or narrower limits, tell them apart",
    ),
    "other_ocean": (
        "chance of as good a peak in another ocean",
        "the ocean is not quite any that the config allows, and a wrong place may fit as well. Widen [uncertainty]",
    ),
    "any_vector": (
        "chance that any signal fits as well",
        "a signal from nowhere in this ocean would fit some place as well. Check the channel order",
    ),
    "range_error": (
        "standard error of range (km)",
        "range is known only to {value:.2g} km, and the limit is {limit:.2g} km. Give a chart, or narrow [uncertainty]",
    ),
    "depth_error": (
        "standard error of depth (m)",
        "depth is known only to {value:.2g} m, and the limit is {limit:.2g} m. Add tones, or narrow [uncertainty]",
    ),
    "range": ("beyond source.range_km", "the best position is beyond source.range_km. Widen that"),
    "depth": ("beyond source.depth_m", "the best position is beyond source.depth_m. Widen that"),
    "speed": (
        "least speed (m/s)",
        "the source moves at {value:.2g} m/s or more, and is followed to {limit:.2g}. Raise source.max_speed_m_s",
    ),
    "water_depth": (
        "water too deep or shallow for the modes",
        "the path's water is under a quarter or over four times as deep as the array's, where there are no modes",
    ),
    "answer": (
        "the system's position is far from the fit's",
        "the system's own position is far from the one that fits the field. Try focalized or refined",
    ),
}


def subject(check: Check) -> str:
    return _WORDS[check.name][0]


def reason(checks: list[Check], row: int) -> str:
    """One sentence, and then what to try."""
    if not (failed := next((check for check in checks if check.failed[row]), None)):
        return f"{Status.OK.name.lower()}: one place stands above the noise, fits the signal, and has no close rival."
    cause = _WORDS[failed.name][1].format(value=float(failed.value[row]), limit=failed.limit)
    return f"{failed.status.name.lower()}: {cause}."
