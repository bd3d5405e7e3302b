#!/usr/bin/env bash
# build-released.sh: builds, once, the kube-up whose clusters, snapshots and backups must keep working, and prints its path.
# Its libraries are older than today's, so this takes about as long as a first make build.
set -euo pipefail
cd "$(dirname "$0")/.."
release=1b5b53a
program=$PWD/bin/kube-up-$release

if [ ! -e "$program" ]; then
  source=$(mktemp -d)
  trap 'rm -rf "$source" "$program.$$"' EXIT
  # Tests run as root, who may not own the clone.
  git -c safe.directory="$PWD" archive $release | tar -x -C "$source"
  CGO_ENABLED=0 GOGC=${GOGC:-400} go -C "$source" build -gcflags=all= -ldflags='-s -w' -o "$program.$$" ./cmd/kube-up
  mv "$program.$$" "$program"
fi
echo "$program"
