#!/usr/bin/env bash
# Stage 0: KRAKEN modes and .env files.
# Usage: local/make_modes.sh CONFIG [--nj N] [--cmd TRAIN_CMD]
exec hcaloc stage 0 "$@"
