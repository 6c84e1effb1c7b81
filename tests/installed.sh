#!/usr/bin/env bash
# Install hcaloc outside the checkout, from a wheel and from git, and run the recipe that `hcaloc init` makes.
# The wheel's runs half of mini, for the paper's network. The one from git has the same files, and runs its first stages.
set -euo pipefail
root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset KALDI_ROOT

install() {
  "$root/.venv/bin/python" -m venv --without-pip "$1"
  "$root/.venv/bin/python" -m pip --python "$1/bin/python" install -qq --no-compile \
    --constraint "$root/constraints.txt" "$2"
  "$1/bin/hcaloc" init "$1-recipe"
}

"$root/.venv/bin/python" -m pip wheel --quiet --no-deps --wheel-dir dist "$root"
install wheel dist/*.whl
sed -i 's/^systems = .*/systems = ["paper"]/; s/^frames = .*/frames = 265/' wheel-recipe/conf/mini.toml
PATH=/usr/bin:/bin wheel-recipe/run.sh --config conf/mini.toml --nj 1
# Guessing the mean is off by 5.5 deg, 2.1 km and 11 m.
awk -F, '$1 == "paper" && $2 < 0.5 && $3 < 0.2 && $4 < 1.5 { learned = 1 } END { exit !learned }' \
  wheel-recipe/exp/mini/results.csv

install git "git+file://${root// /%20}"
cp wheel-recipe/conf/mini.toml git-recipe/conf/mini.toml
PATH=/usr/bin:/bin git-recipe/run.sh --config conf/mini.toml --stop-stage 1
cmp {wheel,git}-recipe/data/mini/test/targets.ark
