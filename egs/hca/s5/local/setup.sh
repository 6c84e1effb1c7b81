#!/usr/bin/env bash
# Find or make the Python environment, and install Kaldi unless that is done. Print the folders for PATH.
# Usage: local/setup.sh [--dev]    --dev adds the test tools
set -euo pipefail

recipe=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
root=${recipe%/egs/hca/s5}
venv=$root/.venv
extras=${1:+[dev]}

fail() {
  echo "Error: $1" >&2
  exit 1
}

# The newest version for which every package in constraints.txt has a wheel. Some have none for free-threaded builds.
version=3.14

find_python() {
  local needs="hcaloc needs CPython $version, and not a free-threaded build."
  for python in "${PYTHON:-python3}" "python$version"; do
    if suits "$python"; then return; fi
    [[ -z ${PYTHON-} ]] || fail "PYTHON is $PYTHON, but $needs Mend it, or unset it."
  done
  fail "$needs Install it, or set PYTHON to its path."
}

suits() {
  [[ $("$1" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))' 2>/dev/null) == "cpython-${version/./}-"* ]]
}

make_environment() {
  # A receipt is written last, so an interrupted install is redone. A moved checkout needs a new environment.
  receipt=$venv/receipt${1:-}
  wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
  installed() { [[ -x $venv/bin/python && -f $1 && $(<"$1") == "$wanted" ]]; }

  if [[ -w $root ]]; then
    exec 9>"$venv.lock"
    flock 9
  fi
  if ! installed "$receipt"; then
    echo "Installing hcaloc into $venv ..." >&2
    # A changed lock file is installed in place, since another run may be using the environment.
    if ! { [[ -f $venv/receipt && $(<"$venv/receipt") == "$root "* ]] && suits "$venv/bin/python"; }; then
      find_python
      rm -rf "$venv"
      "$python" -m venv "$venv" >&2 || fail "cannot make $venv. On Debian or Ubuntu, install python3-venv."
    fi
    (cd "$root" && "$venv/bin/python" -m pip install --constraint constraints.txt --editable ".$extras") \
      >"$venv/install.log" 2>&1 ||
      fail "pip failed: $(tail -n 1 "$venv/install.log") Mend that and run again. Its log: $venv/install.log"
    echo "$wanted" | tee "$venv/receipt" >"$receipt"
  fi
  [[ -f $recipe/.environment && $(<"$recipe/.environment") == "$venv/bin" ]] || echo "$venv/bin" >"$recipe/.environment"
}

# A recipe that was copied out of the checkout, or made by `hcaloc init`, uses the environment that it came from.
if [[ -f $root/hcaloc_py/__init__.py ]]; then make_environment "$@"; fi
if [[ -f $recipe/.environment && -x $(<"$recipe/.environment")/hcaloc ]]; then
  programs=$(<"$recipe/.environment")
else
  programs=$(command -v hcaloc) || fail "hcaloc is not on PATH. Activate the environment that has it."
  programs=$(dirname -- "$programs")
fi
kaldi=$("$programs/hcaloc" install-kaldi)
echo "$programs:$kaldi"
