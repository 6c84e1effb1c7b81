#!/usr/bin/env bash
# Stage 5: the result table and the report.
# Usage: local/report.sh CONFIG [--nj N] [--cmd TRAIN_CMD]
exec hcaloc stage 5 "$@"
