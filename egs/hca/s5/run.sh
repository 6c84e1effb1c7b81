#!/usr/bin/env bash
# Locate an underwater source from a hydrophone array: simulate, train, decode and report.
set -euo pipefail

# A container's first process gets only the signals that it traps, and bash runs a trap at once only within `wait`.
# When that process exits, the kernel ends all the others.
if (($$ == 1)); then
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
  "$BASH" "${BASH_SOURCE[0]}" "$@" &
  wait $!
  exit
fi

usage() {
  cat <<'END'
Usage: run.sh [--config conf/NAME.toml] [--stage N] [--stop-stage N] [--nj N] [more options]

  --config FILE    the experiment; default conf/paper.toml. Try conf/mini.toml first.
  --stage N        start at this stage; default 0
  --stop-stage N   stop after this stage; default 5
  --nj N           parallel jobs, and threads in training; default: this machine's cores, up to 16
  --trainer stock  train with Kaldi's steps/nnet3/train_raw_dnn.py; needs KALDI_ROOT
  --train-jobs N   nnet3 jobs whose models are averaged; default 1, or up to 4 on a cluster
  --use-gpu yes    train on NVIDIA GPUs
  --train-data DIR train on this data directory, such as a subset of data/NAME/train
  --test-data DIR  score only the tracks of this subset of data/NAME/test
  --plugin FILE    a Python file, or a module, with systems of your own; may be repeated

Stages:
  0  modes      KRAKEN modes of the ocean, and .env files for the Acoustics Toolbox
  1  tracks     source tracks and their truth, in data/NAME
  2  features   snapshots, covariances and features, as ark/scp
  3  training   nnet3 networks, and a model in exp/NAME/SYSTEM for each system
  4  decoding   each system's estimates on the test tracks
  5  report     exp/NAME/results.csv, report.html and figures/

What is up to date is kept, so the same command resumes a run that was stopped.
A trained model that must be replaced is kept in exp/NAME/replaced.
END
}

fail() {
  echo "Error: $1 See run.sh --help." >&2
  exit 2
}

recipe=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
config=$recipe/conf/paper.toml
stage=0
stop_stage=5
nj=$(($(nproc) < 16 ? $(nproc) : 16))
training=()
scoring=()
plugins=()

# A relative path is from the current folder if it is there, and otherwise from the recipe's.
located() { if [[ $1 == /* ]]; then echo "$1"; elif [[ -e $1 ]]; then echo "$PWD/$1"; else echo "$recipe/$1"; fi; }

while (($#)); do
  case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --config) config=$(located "${2-}") ;;
    --stage) stage=${2-} ;;
    --stop-stage | --stop_stage) stop_stage=${2-} ;;
    --nj) nj=${2-} ;;
    --trainer | --train-jobs | --use-gpu) training+=("$1" "${2-}") ;;
    --train-data) training+=("$1" "$(located "${2-}")") ;;
    --test-data) scoring=("$1" "$(located "${2-}")") ;;
    --plugin) if [[ ${2-} == *.py ]]; then plugins+=("$1" "$(located "$2")"); else plugins+=("$1" "${2-}"); fi ;;
    *) fail "unknown option '$1'." ;;
  esac
  shift 2 || fail "$1 needs a value."
done
[[ $stage == [0-5] && $stop_stage == [0-5] ]] || fail "--stage and --stop-stage take a number from 0 to 5."
((stage <= stop_stage)) || fail "--stage $stage is after --stop-stage $stop_stage."
[[ $nj =~ ^[1-9][0-9]{0,2}$ ]] || fail "--nj takes a number from 1 to 999."
[[ -f $config ]] || fail "there is no config $config."

cd "$recipe"
. ./path.sh
. ./cmd.sh

jobs=(--nj "$nj" --cmd "$train_cmd" "${plugins[@]}")
runs() { ((stage <= $1 && $1 <= stop_stage)); }
hcaloc check "$config" "$stage" "$stop_stage" "${jobs[@]}" "${training[@]}" "${scoring[@]}"

if runs 0; then local/make_modes.sh "$config" "${jobs[@]}"; fi
if runs 1; then local/make_tracks.sh "$config" "${plugins[@]}"; fi
if runs 2; then local/make_features.sh "$config" "${jobs[@]}"; fi
if runs 3; then local/train.sh "$config" "${jobs[@]}" "${training[@]}"; fi
if runs 4; then local/decode.sh "$config" "${jobs[@]}"; fi
if runs 5; then local/report.sh "$config" "${scoring[@]}" "${plugins[@]}"; fi
