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

# Most tests use one core, so they run in two halves, side by side.
log=$(mktemp)
trap 'rm -f "$log"' EXIT
{ tests/installed.sh && pytest -p no:cacheprovider tests/test_faults.py; } >"$log" 2>&1 &
status=0
pytest --ignore tests/test_faults.py || status=$?
wait $! || status=$?
cat "$log"
exit "$status"
