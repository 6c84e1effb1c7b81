import pytest
from matplotlib.figure import Figure

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import check_outputs
from hcaloc_py.formats.outputs import FRAME_PLOT, TRACK_PLOT


@pytest.mark.parametrize("suffix", [".png", ".svg"])
@pytest.mark.parametrize(
    ("kind", "inches", "title"),
    [(TRACK_PLOT, (11, 7.2), "Bars are 95% intervals."), (FRAME_PLOT, (11, 6.8), "First eigenvector: magnitude")],
)
def test_a_users_plot_of_our_size_and_title_is_not_replaced(tmp_path, suffix, kind, inches, title):
    figure = Figure(inches, dpi=110)
    figure.suptitle(title)
    figure.savefig(path := tmp_path / f"mine{suffix}")
    with pytest.raises(HcalocError, match="--force"):
        check_outputs([(path, kind)], [])
