#!/usr/bin/env bash
# Stage 5: the result table and the report.
# Usage: local/report.sh CONFIG [--test-data DIR]
exec hcaloc stage 5 "$@"
