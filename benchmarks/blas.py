"""Training under each of conda-forge's BLAS builds, beside the one that is locked."""

import os
import re
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import OUT, Row, ratio_row, require, timed
from benchmarks.pipelines import new_recipe, run_stages
from hcaloc_py.kaldi import install

_ONE_EPOCH = "base = 'ablations/short.toml'\ntracks = { train = 40, valid = 1, test = 2 }\npaper.network.epochs = 1"
_BUILDS = {
    "mkl": ["libblas 3.11.0 *_mkl"],
    "blis": ["libblas 3.11.0 *_blis"],
    "openblas_openmp": ["libblas 3.11.0 *_openblas", "libopenblas 0.3.34 openmp_*"],
}


def _train(recipe: Path, kaldi_root: Path | None) -> float:
    """The epoch's mean objective."""
    if kaldi_root:
        os.environ["KALDI_ROOT"] = str(kaldi_root)
    else:
        os.environ.pop("KALDI_ROOT", None)
    for stamp in recipe.glob("exp/blas/paper/**/.stamp.json"):
        stamp.unlink()
    run_stages(recipe, "conf/blas.toml", 3, 3)
    log = (recipe / "exp/blas/paper/train/log/train.1.1.log").read_text()
    return float(re.findall(r"Overall average objective function for 'output' is (\S+)", log)[0])


def blas() -> list[Row]:
    with new_recipe() as recipe:
        (recipe / "conf/blas.toml").write_text(_ONE_EPOCH)
        run_stages(recipe, "conf/blas.toml", 0, 2)
        (recipe / "kaldi").unlink(missing_ok=True)
        ours, rows = timed(partial(_train, recipe, None)), []
        for name, packages in _BUILDS.items():
            with tempfile.TemporaryDirectory(dir=OUT) as folder:
                root = Path(folder)
                install.install_packages(root / "src", ["kaldi 5.5.1172 cpu_*", *packages])
                (root / "src/nnet3bin").symlink_to("bin")
                other = timed(partial(_train, recipe, root))
            require(abs(other.answer / ours.answer - 1) < 0.2, f"objective {other.answer} under {name}")
            rows.append(ratio_row(f"blas_{name}", ours, other, f"objective {ours.answer} against {other.answer}"))
    return rows
