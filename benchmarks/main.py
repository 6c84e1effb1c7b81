"""Run the benchmarks that are named, or all."""

import sys

from benchmarks import blas, hearing, kernels, pipelines, scaling, verdict
from benchmarks.harness import OUT, record

TABLES = {
    "ratios.csv": (kernels.simulate, kernels.features, kernels.mfp, pipelines.paper_recipe, blas.blas),
    "scaling.csv": (scaling.locate, scaling.sea, scaling.sizes, hearing.hearing),
    "verdict.csv": (verdict.verdict,),
}

if __name__ == "__main__":
    known = {benchmark.__name__: (table, benchmark) for table, group in TABLES.items() for benchmark in group}
    if not set(sys.argv[1:]) <= known.keys():
        sys.exit(f"The benchmarks are: {', '.join(known)}.")
    OUT.mkdir(exist_ok=True)
    for name in sys.argv[1:] or known:
        table, benchmark = known[name]
        record(table, benchmark())
