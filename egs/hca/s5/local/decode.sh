#!/usr/bin/env bash
# Stage 4: estimates on the test tracks.
# Usage: local/decode.sh CONFIG [--nj N] [--cmd TRAIN_CMD]
exec hcaloc stage 4 "$@"
