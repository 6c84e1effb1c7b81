"""Charts as users bring them, against seabeds that are known in closed form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from netCDF4 import Dataset
from pyproj import Geod, Proj

from hcaloc_py.config.load import files_of, read_config, under_condition
from hcaloc_py.config.stored import stored_config
from hcaloc_py.errors import HcalocError

NEAR = "source.range_km = [2, 5]\n"
PROBES = np.random.default_rng(0).uniform(-5000, 5000, (2, 200))
PLAN = np.array(np.meshgrid(np.arange(-8000, 8001, 500.0), np.arange(-7000, 7001, 500.0))).reshape(2, -1)
HEADER = "east_m,north_m,depth_m"


def seabed(east, north):
    return 80 + 0.002 * east - 0.001 * north


def seabed_at(site, latitudes, longitudes):
    origin = [np.full(np.shape(latitudes), float(degrees)) for degrees in site[::-1]]
    bearings, _, ranges = Geod(ellps="WGS84").inv(*origin, longitudes, latitudes)
    return seabed(ranges * np.sin(np.radians(bearings)), ranges * np.cos(np.radians(bearings)))


def placed(site):
    return f"array.latitude_deg = {site[0]}\narray.longitude_deg = {site[1]}\n"


def load(folder, more="", name="Chart.CSV"):
    (path := folder / "site.toml").write_text(f"ocean.bathymetry = '{name}'\n{NEAR}{more}")
    return read_config(path)


def table(folder, columns, header=HEADER, more="", fmt="%.10g"):
    np.savetxt(folder / "Chart.CSV", np.transpose(columns), fmt, "," if header else "\t", header=header, comments="")
    return load(folder, more)


def assert_true_seabed(config, within_m=0.02):
    surface = config.ocean.bathymetry.surface
    assert surface.charted(*PROBES).all() and abs(surface.at(*PROBES)[0] - seabed(*PROBES)).max() < within_m
    assert config.ocean.water_depth_m == pytest.approx(80, abs=within_m)


def test_an_even_grid_keeps_its_nodes_and_is_stored_whole(tmp_path):
    east, north = PLAN + [[130], [-70]]  # noqa: RUF005
    depths = np.random.default_rng(1).uniform(79, 81, len(east)).round(2)
    config = table(tmp_path, [east, north, depths])
    chart = config.ocean.bathymetry
    assert (chart.east_m, chart.north_m) == ((-6870, 6630), (-6570, 6930))
    assert np.array_equal(chart.depth_m, depths.reshape(29, 33)[1:, 2:30])
    assert tmp_path / "Chart.CSV" in files_of(tmp_path / "site.toml")
    assert stored_config(config.model_dump(mode="json"), tmp_path).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("header", "scales"),
    [
        ("East (km),North (km),Water depth (m)", (1e-3, 1e-3, 1)),
        ("x,y,z", (1, 1, -1)),
        ("", (1, 1, 1)),
        ("easting_m,northing_m,elevation_ft", (1, 1, -1 / 0.3048)),
        ("x_m,y_m,depth (fathoms)", (1, 1, 1 / 1.8288)),
        ("east,north,depth", (1, 1, -1)),
    ],
)
def test_units_signs_and_the_order_of_rows_do_not_matter(tmp_path, header, scales):
    columns = np.array([*PLAN, seabed(*PLAN)]) * np.array(scales)[:, None]
    assert_true_seabed(table(tmp_path, np.random.default_rng(2).permutation(columns, axis=1), header))


def mesh(site, step=1 / 120):
    across = 0.08 / np.cos(np.radians(site[0]))
    return np.arange(site[0] - 0.08, site[0] + 0.08, step), np.arange(site[1] - across, site[1] + across, 2 * step)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([-77.5, -33.1, 12.3, 60.2]),
    st.sampled_from([-179.99, -99.0, -0.01, 9.9, 179.98]),
    st.sampled_from([0, 180]),
    st.sampled_from(["", "lon,lat,elevation", "x,y,z", "swapped"]),
)
def test_tables_in_degrees_anywhere_on_earth(tmp_path_factory, latitude, longitude, seam, header):
    site = latitude, longitude
    north, east = (part.ravel() for part in np.meshgrid(*mesh(site)))
    columns = [(east + seam) % 360 - seam, north, -seabed_at(site, north, east)]
    if header == "swapped":
        header, columns = "", [columns[1], columns[0], -columns[2]]
    assert_true_seabed(table(tmp_path_factory.mktemp("xyz"), columns, header, placed(site), "%.6f"))


def test_utm_is_turned_to_true_north(tmp_path):
    site, utm = (60, 11.9), Proj(proj="utm", zone=32, ellps="WGS84")  # grid north is 2.5 degrees off
    east, north = PLAN + np.round(utm(*site[::-1]), -2)[:, None]
    depths = seabed_at(site, *utm(east, north, inverse=True)[::-1])
    assert_true_seabed(table(tmp_path, [east, north, depths], more=placed(site)))
    with pytest.raises(HcalocError, match=r"Give array\.latitude_deg"):
        load(tmp_path)


def test_a_chart_may_share_the_frame_of_the_sensors(tmp_path):
    sensors = "array.positions = [[2900, 4000, 70], [3100, 3900, 70], [3000, 4100, 70]]"
    assert_true_seabed(table(tmp_path, [PLAN[0] + 3000, PLAN[1] + 4000, seabed(*PLAN)], more=sensors))
    with pytest.raises(HcalocError, match="cannot tell whether it is measured from the array centre"):
        table(tmp_path, [*PLAN, seabed(*PLAN)], more=sensors)
    from_first = "array.positions = [[0, 0, 70], [200, 0, 70], [400, 0, 70]]"
    assert_true_seabed(table(tmp_path, [*PLAN, seabed(*PLAN)], more=from_first))


def test_scattered_soundings_are_not_joined_across_a_gap(tmp_path):
    plan = np.random.default_rng(3).uniform(-8000, 8000, (2, 3000))
    assert_true_seabed(table(tmp_path, [*plan, seabed(*plan)]))
    plan = plan[:, np.hypot(plan[0] - 3500, plan[1]) > 2000]
    surface = table(tmp_path, [*plan, seabed(*plan)]).ocean.bathymetry.surface
    assert surface.charted(np.array([3500, 2500, -3500]), np.zeros(3)).tolist() == [False, False, True]


@pytest.mark.parametrize("wander_m", [0, 20])
def test_survey_lines_are_joined_but_not_across_a_missing_block(tmp_path, wander_m):
    lines = [east for east in range(-7000, 12001, 500) if not 5000 < east < 9000]
    east, north = np.array(np.meshgrid(lines, np.arange(-7000, 7001, 100.0))).reshape(2, -1)
    east = east + wander_m * np.sin(north / 300)
    config = table(tmp_path, [east, north, seabed(east, north)])
    assert config.ocean.bathymetry.surface.at(*PROBES * 0.9)[0] == pytest.approx(seabed(*PROBES * 0.9), abs=0.02)
    assert not config.ocean.bathymetry.surface.charted(np.array([6200]), np.zeros(1))


def test_land_and_fills_are_kept_apart(tmp_path):
    depths = np.select([PLAN[0] > 4000, PLAN[1] > 4000], [-900, -9999], 80)
    surface = table(tmp_path, [*PLAN, depths]).ocean.bathymetry.surface
    assert surface.at(np.array([5000]), np.zeros(1))[0] == -900
    assert surface.charted(np.array([5000, 0]), np.array([0, 5000])).tolist() == [True, False]


def netcdf(path, axes, values, name="elevation", kind="f4", form="NETCDF4", **attributes):
    with Dataset(path, "w", format=form) as dataset:
        for axis, nodes in axes.items():
            dataset.createDimension(axis, len(nodes))
            dataset.createVariable(axis, "f8", (axis,))[:] = nodes
        chunks = {"chunksizes": (100, 100), "zlib": True} if callable(values) else {}
        grid = dataset.createVariable(name, kind, tuple(axes), fill_value=-32767, **chunks)
        grid.setncatts(attributes)
        if callable(values):
            values(grid)
        else:
            grid[:] = values


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    ("names", "sign", "more"),
    [
        (("lat", "lon", "elevation"), -1, {"kind": "i2", "scale_factor": 0.01, "add_offset": -80.0, "units": "m"}),
        (("y", "x", "z"), -1, {}),
        (("latitude", "longitude", "DEPTH"), 1, {"units": "metres"}),
        (("lat", "lon", "Band1"), 1 / 0.3048, {"units": "feet", "positive": "down"}),
    ],
)
def test_netcdf_grids_with_falling_latitudes_and_fills(tmp_path, form, names, sign, more):
    site = (-41.2, -117.3)
    latitudes, longitudes = mesh(site, 1 / 240)
    east, north = np.meshgrid(longitudes, latitudes[::-1])
    values = np.ma.masked_where((north > -41.145) & (abs(east + 117.3) < 0.02), sign * seabed_at(site, north, east))
    axes = {names[0]: latitudes[::-1], names[1]: longitudes % 360}
    for order in (1, -1):
        netcdf(
            tmp_path / "a.nc",
            dict(list(axes.items())[::order]),
            values.transpose((0, 1)[::order]),
            names[2],
            form=form,
            **more,
        )
        config = load(tmp_path, placed(site), "a.nc")
        assert_true_seabed(config)
        assert not config.ocean.bathymetry.surface.charted(np.zeros(1), np.array([6450]))


@pytest.mark.parametrize(("site", "west"), [((52, 179.97), -180), ((-5, -0.02), 0)])
def test_a_global_grid_is_read_across_its_seam(tmp_path, site, west):
    latitudes, longitudes = (np.arange(43200) + 0.5) / 240 - 90, (np.arange(86400) + 0.5) / 240 + west

    def fill(grid):  # GEBCO's size, with only the chunks round the site on disk
        row = int((site[0] + 90) * 240)
        for columns in (slice(0, 60), slice(-60, None)):
            east, north = np.meshgrid(longitudes[columns], latitudes[row - 40 : row + 40])
            grid[row - 40 : row + 40, columns] = -seabed_at(site, north, east)

    netcdf(tmp_path / "a.nc", {"lat": latitudes, "lon": longitudes}, fill)
    assert_true_seabed(load(tmp_path, placed(site), "a.nc"))


def test_a_fine_grid_is_averaged(tmp_path):
    axis = np.arange(-7000, 7001, 10.0)
    noise = np.random.default_rng(4).normal(size=(len(axis), len(axis)))
    netcdf(tmp_path / "a.nc", {"y": axis, "x": axis}, seabed(*np.meshgrid(axis, axis)) + noise, "depth")
    chart = load(tmp_path, name="a.nc").ocean.bathymetry
    errors = np.array(chart.depth_m) - seabed(*np.meshgrid(*2 * [np.linspace(-6500, 6500, 401)]))
    assert abs(errors.mean()) < 0.01 and errors.std() < 1 / 3.25  # a cell is 3.25 nodes wide


@pytest.mark.parametrize(("stated_m", "noted"), [(81.5, False), (90, True)])
def test_a_stated_depth_stands(tmp_path, caplog, stated_m, noted):
    ocean = table(tmp_path, [*PLAN, seabed(*PLAN)], more=f"ocean.water_depth_m = {stated_m}").ocean
    assert ocean.water_depth_m == stated_m and ocean.bathymetry.surface.at(np.zeros(1), np.zeros(1))[0] == 80
    assert ("more than most tides" in caplog.text) == noted


@pytest.mark.parametrize(
    ("columns", "header", "more", "cause"),
    [
        ([*PLAN, seabed(*PLAN) / 0.3048], HEADER, "ocean.water_depth_m = 80", "no tide explains"),
        ([*PLAN, seabed(*PLAN) - 85], HEADER, "", "on land, 5 m above"),
        ([*PLAN, seabed(*PLAN)], "east_m,north_m,elevation_m", "", "on land"),
        ([*PLAN, seabed(*PLAN) - 79], "x,y,z", "", "both signs"),
        ([*PLAN + 9000, seabed(*PLAN)], HEADER, "", "no depth at the array"),
        ([*PLAN + 50000, seabed(*PLAN)], HEADER, "", "no depth at the array"),
        ([PLAN[0], 0 * PLAN[1], seabed(*PLAN)], HEADER, "", "no depth at the array"),
        ([*PLAN / 1000, seabed(*PLAN)], "east,north,depth", "", "east_km"),
        ([*PLAN / 1000, seabed(*PLAN)], "", placed((3, 4)), "degrees or in kilometres"),
        ([*PLAN / 1e5 + 40, seabed(*PLAN)], "lat,lon,depth", "", "position is needed"),
        ([*PLAN / 1e5 + 40, seabed(*PLAN)], "lat,lon,depth", placed((40, -40)), "no depth at the array"),
        ([*PLAN, seabed(*PLAN)], "east_m,north_m,value", "", "no column is titled as depth"),
        ([*PLAN, *PLAN], "", "", "4 columns and no header"),
        ([*PLAN, seabed(*PLAN)], HEADER, "ocean.water_depth_m = -80", "ocean.water_depth_m"),
        ([*PLAN, seabed(*PLAN)], HEADER, "array.radius = 3", "array.radius: unknown key"),
    ],
)
def test_faults_are_named(tmp_path, columns, header, more, cause):
    with pytest.raises(HcalocError, match=cause):
        table(tmp_path, columns, header, more)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_faulty_netcdf_is_named(tmp_path, form):
    axis, path = np.linspace(-7000, 7000, 141), tmp_path / "a.nc"
    netcdf(path, {"y": axis, "x": axis}, np.full((141, 141), 80), "tid", form=form)
    with pytest.raises(HcalocError, match=r"no grid of elevation.*tid"):
        load(tmp_path, name="a.nc")
    netcdf(path, {"y": axis, "x": axis}, np.full((141, 141), 80), "depth", form=form)
    path.write_bytes(path.read_bytes()[:-20000])
    with pytest.raises(HcalocError, match="Download or export it again"):
        load(tmp_path, name="a.nc")


def test_conditions_and_children_keep_replace_or_remove_the_chart(tmp_path):
    (tmp_path / "Other.csv").write_text(f"{HEADER}\n-7e3,-7e3,82\n-7e3,7e3,82\n7e3,-7e3,82\n7e3,7e3,82\n")
    more = "[conditions]\ntide.ocean.water_depth_m = 81\nflat.ocean.bathymetry = false\n"
    config = table(tmp_path, [*PLAN, seabed(*PLAN)], more=more + "other.ocean.bathymetry = 'Other.csv'")
    tide, flat, other = (under_condition(config, name).ocean for name in ("tide", "flat", "other"))
    assert (tide.water_depth_m, tide.bathymetry.depth_m) == (81, config.ocean.bathymetry.depth_m)
    assert flat.bathymetry is None and other.water_depth_m == 82 and np.ptp(other.bathymetry.depth_m) == 0
    (child := tmp_path / "child.toml").write_text("base = 'site.toml'\nocean.bathymetry = false")
    assert read_config(child).ocean.bathymetry is None


def test_data_dir_may_be_several_folders_and_start_with_a_variable(tmp_path, monkeypatch):
    table(tmp_path, [*PLAN, seabed(*PLAN)])
    (folder := tmp_path / "conf").mkdir()
    more = f"data_dir = ['.', '${{SURVEYS}}/{tmp_path.name}']"
    with pytest.raises(HcalocError, match="SURVEYS is not set"):
        load(folder, more)
    monkeypatch.setenv("SURVEYS", str(tmp_path.parent))
    assert_true_seabed(load(folder, more))


@pytest.mark.parametrize(("header", "west"), [("", 1), ("lon,lat,elevation", 1), ("lon (deg W),lat,elevation", -1)])
def test_a_long_table_is_read_to_its_end(tmp_path, header, west):
    north, east = np.random.default_rng(5).uniform((42.9, -9.1), (43.1, -8.9), (40000, 2)).T
    columns = np.array([west * east, north, -seabed_at((43, -9), north, east)])[:, north.argsort()]
    assert_true_seabed(table(tmp_path, columns, header, placed((43, -9))))
    with (tmp_path / "Chart.CSV").open("a") as stream:
        stream.write(("," if header else "\t").join(["9", "43", "8o\n"]))
    with pytest.raises(HcalocError, match=r"line 4000[12]: '8o' is not a number"):
        load(tmp_path, placed((43, -9)))


@pytest.mark.parametrize(("name", "sign"), [("z", 1), ("depth", -1)])
def test_a_window_that_is_all_land_is_not_taken_for_sea(tmp_path, name, sign):
    axis = np.linspace(40, 44, 241)
    netcdf(tmp_path / "a.nc", {"lat": axis, "lon": axis}, sign * 100 * (np.meshgrid(axis, axis)[0] - 42), name)
    assert load(tmp_path, placed((42, 41)), "a.nc").ocean.water_depth_m == 100
    with pytest.raises(HcalocError, match="on land, 100 m above"):
        load(tmp_path, placed((42, 43)), "a.nc")


def test_a_netcdf_grid_in_its_own_projection(tmp_path):
    site, projection = (75, 20), Proj("EPSG:3996")  # polar stereographic, whose north is 20 degrees off here
    x, y = (middle + np.arange(-10000, 10001, 200) for middle in projection(*site[::-1]))
    depths = seabed_at(site, *projection(*np.meshgrid(x, y), inverse=True)[::-1])
    netcdf(tmp_path / "a.nc", {"y": y, "x": x}, -depths, "z", grid_mapping="crs")
    with Dataset(tmp_path / "a.nc", "a") as dataset:
        dataset.createVariable("crs", "i4").setncatts(projection.crs.to_cf())
    assert_true_seabed(load(tmp_path, placed(site), "a.nc"))


@pytest.mark.parametrize(("start", "cause"), [(b"NCOLS 3\nNROWS 2\n", "Esri"), (b"II*\0\x08", "GeoTIFF")])
def test_other_rasters_are_named(tmp_path, start, cause):
    (tmp_path / "Chart.CSV").write_bytes(start)
    with pytest.raises(HcalocError, match=cause):
        load(tmp_path)
