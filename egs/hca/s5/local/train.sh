#!/usr/bin/env bash
# Stage 3: networks and model directories.
# Usage: local/train.sh CONFIG [--nj N] [--cmd TRAIN_CMD] [the training options of run.sh]
exec hcaloc stage 3 "$@"
