# shellcheck shell=bash
# `. ./path.sh` puts hcaloc, its python and Kaldi's programs on PATH, and installs them first if need be.
hcaloc_recipe=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")" && pwd)

# steps and utils lead through the link `kaldi`. It is also how a queue's jobs, which get PATH alone, find Kaldi.
for hcaloc_kaldi in "${KALDI_ROOT-}" "${hcaloc_recipe%/egs/*/*}" "$hcaloc_recipe/kaldi"; do
  if [[ -n $hcaloc_kaldi && (-d $hcaloc_kaldi/egs/wsj/s5/utils || -d $hcaloc_kaldi/src/nnet3bin) ]]; then
    KALDI_ROOT=$(CDPATH='' cd -- "$hcaloc_kaldi" && pwd -P)
    export KALDI_ROOT
    [[ $hcaloc_recipe/kaldi -ef $KALDI_ROOT ]] || ln -sfn -- "$KALDI_ROOT" "$hcaloc_recipe/kaldi"
    break
  elif [[ -n $hcaloc_kaldi && $hcaloc_kaldi == "${KALDI_ROOT-}" ]]; then
    echo "Error: KALDI_ROOT is $KALDI_ROOT, which is not a Kaldi checkout. Mend it, or unset it." >&2
    return 1
  fi
done

hcaloc_path=$("$hcaloc_recipe/local/setup.sh") || return
export PATH=$hcaloc_path:$hcaloc_recipe/utils:$PATH
export LC_ALL=C # Kaldi's tables are sorted by byte
unset hcaloc_recipe hcaloc_kaldi hcaloc_path
