#!/usr/bin/env bash
# Build the Dockerfile and run mini in it, with no Docker engine. Needs root, buildah and debootstrap.
# Usage: tests/docker.sh [ROOTFS]    ROOTFS is a Debian 12 tree to use in the place of a new one
set -euo pipefail
root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" "$@"; }

rootfs=${1:-$work/rootfs}
[[ -d $rootfs ]] || debootstrap --variant=minbase bookworm "$rootfs"
base=$(buildah from scratch)
buildah add --quiet "$base" "$rootfs" /
buildah commit --quiet --rm "$base" base

buildah build --pull-never --build-arg BASE=base --tag hcaloc \
  -v /etc/ssl/certs/ca-certificates.crt:/run/host-ca.crt:ro --build-arg CA_BUNDLE=/run/host-ca.crt "$root"
container=$(buildah from --pull-never hcaloc)
buildah run "$container" test ! -s /run/host-ca.crt
[[ $(buildah run "$container" id -u) != 0 ]]

# buildah runs no entry point of its own accord, so it is read from the image.
mapfile -t entrypoint < <(buildah inspect --type image --format '{{range .OCIv1.Config.Entrypoint}}{{println .}}{{end}}' hcaloc | grep .)
install -d -o 4321 -g 4321 "$work/out"
run() {
  unshare --net buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" \
    run --user 4321:4321 -v "$work/out:/out" "$container" -- "${entrypoint[@]}" --config conf/mini.toml "$@"
}
run --stop-stage 2
run --stage 3
[[ $(stat -c %u "$work/out/exp/mini/results.csv") == 4321 ]]
echo "mini ran in the image with no network, and its results belong to the user who ran it."
