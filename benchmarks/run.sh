#!/usr/bin/env bash
# Time hcaloc beside what a user would do instead. docs/performance.md has the method.
# Usage: benchmarks/run.sh [NAME...]    default: all, which needs KALDI_ROOT and 25 GB of disk
set -euo pipefail
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."
PATH=$(egs/hca/s5/local/setup.sh):$PATH
OPENBLAS_NUM_THREADS=1 exec python -m benchmarks.main "$@"
