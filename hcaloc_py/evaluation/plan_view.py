"""A view from above: the array, the chart under it, and places by azimuth and range."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Site
from hcaloc_py.evaluation.drawing import GROUND, plan_km

_POLAR_DEG = 80  # beyond this latitude, meridians converge too fast for a square frame
_WATER = ListedColormap(colormaps["Blues"](np.linspace(0.02, 0.35)))  # pale, so that tracks stand out
_CHART_POINTS = 100  # each way


@dataclass(frozen=True)
class PlanView:
    axes: Axes
    site: Site
    origin: tuple[float, float] | None = None  # the array's latitude and longitude, if the axes are those

    @classmethod
    def on_the_globe(cls, axes: Axes, site: Site) -> PlanView:
        """In latitude and longitude, where the array's are known."""
        position = site.array.position
        return cls(axes, site, position if position and abs(position[0]) < _POLAR_DEG else None)

    def xy(self, azimuth_deg: np.ndarray, range_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.origin:
            return plan_km(azimuth_deg, range_km)
        from pyproj import Geod

        north, east, way_deg, way_m = map(np.array, np.broadcast_arrays(*self.origin, azimuth_deg, 1000 * range_km))
        longitude, latitude, _ = Geod(ellps="WGS84").fwd(east, north, way_deg, way_m)
        return east + wrapped(longitude - east), latitude  # so that a track may cross 180 degrees

    def _of_offsets(self, east_m: np.ndarray, north_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.xy(np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m) / 1000)

    def finish(self) -> None:
        """Add the array, and the chart under what has been drawn, which alone sets the limits."""
        axes = self.axes
        axes.plot(*self._of_offsets(*self.site.array.offsets_m.T), "k.", markersize=2)
        axes.plot(*self.xy(np.zeros(1), np.zeros(1)), "k^", markersize=8, fillstyle="none", label="array")
        axes.margins(0.08)
        if self.origin:
            axes.set(xlabel="longitude (deg E)", ylabel="latitude (deg N)")
            axes.xaxis.set_major_formatter(lambda value, _: f"{round((value + 180) % 360 - 180, 6):.7g}")
        else:
            axes.set(xlabel="east (km)", ylabel="north (km)")
        axes.set_aspect(1 / np.cos(np.radians(self.origin[0])) if self.origin else 1, "datalim")
        axes.locator_params(nbins=4)
        shown, axes.dataLim = axes.dataLim, axes.dataLim.frozen()
        self._chart()
        axes.dataLim = shown
        axes.autoscale_view()

    def _chart(self) -> None:
        if not (chart := self.site.ocean.bathymetry):
            return
        reach_m = 2000 * self.site.source.range_km[1]
        first, last = np.clip([chart.east_m, chart.north_m], -reach_m, reach_m).T
        east_m, north_m = np.meshgrid(*np.linspace(first, last, _CHART_POINTS).T)
        depths_m = np.where(chart.surface.charted(east_m, north_m), chart.surface.at(east_m, north_m)[0], np.nan)
        if not np.nanmax(depths_m) > max(0, np.nanmin(depths_m)) + 0.1:
            return
        levels = MaxNLocator(12).tick_values(max(0, np.nanmin(depths_m)), np.nanmax(depths_m))
        grid = *self._of_offsets(east_m, north_m), depths_m, levels
        self.axes.use_sticky_edges = False
        self.axes.contourf(*grid, cmap=_WATER.with_extremes(under=GROUND), extend="min", zorder=0)
        lines = self.axes.contour(*grid, colors="#7fa3bf", linewidths=0.5, zorder=0.5)
        self.axes.clabel(lines, fmt="%g m", fontsize=7, colors="#3f6685")
        for label in lines.labelTexts:
            label.set_clip_on(True)
