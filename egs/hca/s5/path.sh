# shellcheck shell=bash
# `. ./path.sh` puts hcaloc, its python and Kaldi's programs on PATH, and installs them first if need be.
hcaloc_path=$("$(dirname -- "${BASH_SOURCE[0]:-$0}")/local/setup.sh") || return
export PATH=$hcaloc_path:$PATH
unset hcaloc_path
