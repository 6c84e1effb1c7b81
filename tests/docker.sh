#!/usr/bin/env bash
# Build the Dockerfile and run mini in it, with no Docker engine. Needs root, buildah and debootstrap.
# Usage: tests/docker.sh [ROOTFS]    ROOTFS is a Debian 12 tree with Python 3.14, to use in the place of a new one
set -euo pipefail
root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" "$@"; }

rootfs=${1:-$work/rootfs}
if ! [[ -d $rootfs ]]; then # as the image python:3.14-slim-bookworm is, with this checkout's Python in /usr/local
  debootstrap --variant=minbase --include=ca-certificates,libffi8,libsqlite3-0,libexpat1,libreadline8 bookworm "$rootfs"
  cp -a "$("$root/.venv/bin/python" -c 'import sys; print(sys.base_prefix)')/." "$rootfs/usr/local"
  ldconfig -r "$rootfs"
fi
base=$(buildah from scratch)
buildah add --quiet "$base" "$rootfs" /
buildah commit --quiet --rm "$base" base

# This machine's certificates go in as a proxy's would, and only options that `docker build` has too are used.
mkdir "$work/context"
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -c -C "$root" --null -T - | tar -x -C "$work/context"
cp /etc/ssl/certs/ca-certificates.crt "$work/context/ca-bundle.crt"
mark="# the bundle of tests/docker.sh"
echo "$mark" >>"$work/context/ca-bundle.crt"
buildah build --build-arg BASE=localhost/base --tag hcaloc "$work/context"
container=$(buildah from --pull-never hcaloc)
image=$(buildah mount "$container")
if grep -rqsF "$mark" "$image/etc" "$image/opt"; then exit 1; fi
[[ $(buildah run "$container" id -u) != 0 ]]

# buildah runs no entry point of its own accord, so it is read from the image.
mapfile -t entrypoint < <(buildah inspect --type image --format '{{range .OCIv1.Config.Entrypoint}}{{println .}}{{end}}' hcaloc | grep .)
install -d -o 4321 -g 4321 "$work/out"
run() {
  unshare --net buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" \
    run --user 4321:4321 -v "$work/out:/out" "$container" -- "${entrypoint[@]}" --config conf/mini.toml "$@"
}

# buildah's chroot makes no PID namespace, so the entry point is made the first process of one here.
# shellcheck disable=SC2016
inside='mount --bind "$2" "$1/out" && mount --rbind /dev "$1/dev" && mount -t proc proc "$1/proc" &&
  exec env -i --default-signal PATH=/usr/sbin:/usr/bin chroot --userspec 4321:4321 "$1" "${@:3}"'
for ending in INT:130 TERM:143; do
  status=0
  unshare --pid --fork --kill-child --mount bash -c "$inside" - "$image" "$work/out" "${entrypoint[@]}" \
    --config conf/mini.toml >"$work/log" &
  until grep -qs "Stage 2" "$work/log"; do kill -0 $! && sleep 0.1 || exit; done
  pkill "-${ending%:*}" --parent $!
  wait $! || status=$?
  rm "$work/log"
  [[ $status == "${ending#*:}" && ! -e $work/out/exp/mini/results.csv ]]
done
run --stop-stage 2
run --stage 3
[[ $(stat -c %u "$work/out/exp/mini/results.csv") == 4321 ]]
echo "The image stops on a signal. mini ran in it with no network, and its results belong to the user who ran it."
