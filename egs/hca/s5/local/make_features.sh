#!/usr/bin/env bash
# Stage 2: features, as ark/scp.
# Usage: local/make_features.sh CONFIG [--nj N] [--cmd TRAIN_CMD]
exec hcaloc stage 2 "$@"
