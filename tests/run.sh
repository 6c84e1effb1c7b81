#!/usr/bin/env bash
# Set up, then lint, check types and test. Arguments go to pytest, and skip the test of the installed package.
set -euo pipefail
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."

PATH=$(egs/hca/s5/local/setup.sh --dev):$PATH
ruff check .
ruff format --check .
mypy
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run {tests,benchmarks}/*.sh egs/hca/s5/*.sh egs/hca/s5/local/*.sh
export OPENBLAS_NUM_THREADS=1
(($#)) && exec pytest "$@"

# Most tests use one core, so two run at a time. The installed package is tested beside the first of them.
tests/installed.sh &
status=0
pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder || status=$?
wait $! || status=$?
exit "$status"
