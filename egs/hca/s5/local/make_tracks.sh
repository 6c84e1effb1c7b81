#!/usr/bin/env bash
# Stage 1: source tracks and their truth.
# Usage: local/make_tracks.sh CONFIG
exec hcaloc stage 1 "$@"
