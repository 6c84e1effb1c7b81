"""Copy the recipe out of the package, for `hcaloc init`."""

import shutil
import sys
import tempfile
from pathlib import Path

from hcaloc_py.errors import HcalocError

_PARTS = ("run.sh", "path.sh", "cmd.sh", "conf", "local")


def copy_recipe(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise HcalocError(f"{folder} is not empty. Give a new folder.")
    root = Path(__file__).parents[2]
    source = next(path for path in (root / "egs/hca/s5", root / "hcaloc_recipe") if path.is_dir())
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        for part in _PARTS:
            (shutil.copytree if (source / part).is_dir() else shutil.copyfile)(source / part, scratch / part)
        for script in (scratch / "run.sh", *scratch.glob("local/*.sh")):
            script.chmod(0o755)
        for link in ("steps", "utils"):
            (scratch / link).symlink_to(f"kaldi/egs/wsj/s5/{link}")
        (scratch / ".environment").write_text(f"{Path(sys.argv[0]).resolve().parent}\n")
        for made in scratch.iterdir():
            made.rename(folder / made.name)
