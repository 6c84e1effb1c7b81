"""The page of a first look."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hcaloc_py.evaluation.drawing import panels, plain_ticks, png_of
from hcaloc_py.evaluation.findings import Findings
from hcaloc_py.evaluation.templates import rendered
from hcaloc_py.frontend.contacts import Contact
from hcaloc_py.frontend.first_look import Pictures
from hcaloc_py.frontend.pair_scan import AZIMUTHS_DEG

_MOST_DRAWN = 20  # recordings of a wav.scp
_MOST_ROWS = 200  # of a table
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_LEVEL = "dB re full scale$^2$/Hz"


def survey_html(title: str, recordings: list[Findings], skipped: list[str]) -> str:
    drawn = [list(_images(each)) if index < _MOST_DRAWN else [] for index, each in enumerate(recordings)]
    return rendered("survey", title, [], recordings=list(zip(recordings, drawn)), skipped=skipped, most=_MOST_ROWS)


def _images(findings: Findings) -> Iterator[tuple[str, bytes]]:
    pictures, coloured = findings.look.pictures, list(_coloured(findings))
    if pictures.spectrum.any():
        yield "The spectrum, as a mean over the sound channels and all the time.", png_of(_spectrum(pictures, coloured))
        yield (
            "The spectrogram. A pixel is its loudest bin, so that no tone is lost.",
            png_of(_spectrogram(pictures, coloured)),
        )
    if pictures.bearing_record is not None:
        caption = "The bearing-time record of the whole band. Rings are tones, and crosses are calls."
        yield caption, png_of(_bearing_record(findings, coloured))
    yield "Each channel's level in the band, against the median channel's.", png_of(_channels(findings))


def _coloured(findings: Findings) -> Iterator[tuple[str, str, Contact]]:
    for group, contact, colour in zip(findings.groups, findings.look.contacts, cycle(_COLOURS)):
        yield group.title, colour if len(contact.times_s) or len(findings.groups) == 1 else "#555555", contact


def _decibels(levels: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.where(levels > 0, levels, np.nan))


def _legend(axes: Axes, columns: int = 3) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        shown = slice(len(_COLOURS))
        axes.figure.legend(handles[shown], labels[shown], loc="outside upper center", ncols=columns, frameon=False)


def _spectrum(pictures: Pictures, coloured: list[tuple[str, str, Contact]]) -> Figure:
    figure, ((axes,),) = panels(1, 1)
    frequencies_hz, levels_db = pictures.frequencies_hz, _decibels(pictures.spectrum)
    axes.semilogx(frequencies_hz, levels_db, color="#333333", linewidth=0.6)
    for title, colour, contact in coloured:
        if tones_hz := [tone.frequency_hz for tone in contact.tones]:
            heights = np.full(len(tones_hz), 0.97)
            axes.plot(tones_hz, heights, "v", color=colour, label=title, transform=axes.get_xaxis_transform())
    axes.margins(y=0.12)
    axes.set(xlim=pictures.frequency_edges_hz[[0, -1]], xlabel="frequency (Hz)", ylabel=_LEVEL)
    plain_ticks(axes.xaxis)
    _legend(axes)
    return figure


def _spectrogram(pictures: Pictures, coloured: list[tuple[str, str, Contact]]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 4.6)
    levels_db, edges_hz = _decibels(pictures.spectrogram).T, pictures.frequency_edges_hz
    low_db, high_db = np.nanquantile(levels_db, [0.02, 0.999])
    limits = {"vmin": max(low_db, high_db - 70), "vmax": max(high_db, low_db + 3)}
    mesh = axes.pcolormesh(pictures.time_edges_s, edges_hz, levels_db, cmap="gray_r", **limits)
    for _, colour, contact in coloured:
        times_s = [call.time_s for call in contact.calls]
        axes.plot(times_s, np.full(len(times_s), 0.98), "v", color=colour, transform=axes.get_xaxis_transform())
        tones_hz = [tone.frequency_hz for tone in contact.tones]
        axes.plot(np.full(len(tones_hz), 0.992), tones_hz, "<", color=colour, transform=axes.get_yaxis_transform())
    axes.set(yscale="log", ylim=edges_hz[[0, -1]], xlabel="time (s)", ylabel="frequency (Hz)")
    axes.grid(False)
    plain_ticks(axes.yaxis)
    figure.colorbar(mesh, label=_LEVEL, pad=0.01)
    return figure


def _bearing_record(findings: Findings, coloured: list[tuple[str, str, Contact]]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 4.6)
    pictures, shape = findings.look.pictures, findings.look.shape
    assert pictures.bearing_record is not None and shape
    cells = np.rint(shape.reported_deg(AZIMUTHS_DEG) / AZIMUTHS_DEG[1]).astype(int) % len(AZIMUTHS_DEG)
    record = np.maximum(pictures.bearing_record, pictures.bearing_record[:, cells]).T  # a line's, on both sides
    extent = (*pictures.time_edges_s[[0, -1]], 0, 360)
    norm = LogNorm(2, max(8, np.nan_to_num(record).max()), clip=True)  # so that a loud source hides no faint one
    widest = record.reshape(360, -1, record.shape[1]).max(axis=1).clip(1)  # as the picture has no more rows
    image = axes.imshow(widest, "gray_r", norm, aspect="auto", interpolation="nearest", origin="lower", extent=extent)
    for title, colour, contact in coloured:
        of_call = np.isin(contact.times_s, [call.time_s for call in contact.calls])
        for own, marker in ((~of_call, "o"), (of_call, "x")):
            if own.any():
                style = {"color": colour, "fillstyle": "none", "markersize": 9, "label": title}
                axes.plot(contact.times_s[own], contact.azimuths_deg[own], marker, **style)
                title = "_"
    axes.set(xlabel="time (s)", ylabel="azimuth (deg)", yticks=range(0, 361, 45), ylim=(0, 360))
    axes.grid(False)
    plain_ticks(figure.colorbar(image, label="standard deviations over noise", pad=0.01).long_axis)
    _legend(axes)
    return figure


def _channels(findings: Findings) -> Figure:
    figure, ((axes,),) = panels(1, 1, 2.4)
    numbers, levels_db, health = (findings.channels[title] for title in ("channel", "level_db", "health"))
    shown_db = np.nan_to_num(levels_db).clip(-40, 40)
    for word, colour in zip(dict.fromkeys(["ok", *health]), ["#555555", *_COLOURS]):
        if (own := health == word).any():
            axes.vlines(numbers[own], 0, shown_db[own], colour)
            axes.plot(numbers[own], shown_db[own], "o" if word == "ok" else "X", color=colour, label=word)
    axes.set(xlabel="channel", ylabel="level (dB)", ylim=(min(-3, shown_db.min() - 3), max(3, shown_db.max() + 3)))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    _legend(axes, 6)
    return figure
