# shellcheck shell=bash
# How jobs are started. `hcaloc launch` runs them on this machine, and takes the arguments of Kaldi's run.pl.
export train_cmd=${train_cmd:-"hcaloc launch"}
