# shellcheck shell=bash
# How jobs are started. `hcaloc launch` runs them on this machine, and takes the arguments of Kaldi's run.pl.
# With KALDI_ROOT set, these work too: "utils/run.pl", "utils/slurm.pl --mem 4G" and "utils/queue.pl --mem 4G".
export train_cmd=${train_cmd:-"hcaloc launch"}
