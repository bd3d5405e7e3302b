#!/usr/bin/env bash
# bench-first-up.sh: times a newcomer's make up, in fresh clones of HEAD and of the first release, with empty caches.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d /var/tmp/kube-up-first-XXXXXX)
trap 'rm -rf "$work"' EXIT

# first_up COMMIT: prints the seconds and the CPU seconds. The latter leave out the cluster's own.
first_up() (
  dir=$work/$1
  git -c safe.directory="$PWD/.git" clone -q . "$dir/clone"
  cd "$dir/clone"
  git checkout -q "$1"
  # This checkout's Makefile must not speak for the clone's.
  unset GOFLAGS MAKEFLAGS MAKELEVEL
  export GOCACHE=$dir/build GOMODCACHE=$dir/modules KUBE_UP_CACHE=$dir/cache KUBE_UP_HOME=$dir/home KUBECONFIG=$dir/kubeconfig
  export KUBE_UP_DEFAULT_KUBERNETES=1.34.3
  trap 'bin/kube-up down >&2' EXIT
  TIMEFORMAT='%R %U %S'
  { time make up >&3 2>&3; } 3>&2 2>"$dir/time"
  awk '{ print $1, $2 + $3 }' "$dir/time"
)

released=$(first_up 1b5b53a)
today=$(first_up "$(git -c safe.directory="$PWD" rev-parse HEAD)")
awk '{ printf "The first make up: %.0f s and %.0f CPU s. The release: %.0f s and %.0f CPU s. Ratios: %.2f and %.2f\n", $1, $2, $3, $4, $1 / $3, $2 / $4 }' <<<"$today $released"
