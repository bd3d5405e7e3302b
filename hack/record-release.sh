#!/usr/bin/env bash
# record-release.sh COMMIT: records that commit's Go API, commands and flags in test/compat/testdata.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$(git rev-parse --short=7 "${1:?name the commit of the release}^{commit}")
record=$PWD/test/compat/testdata/$commit
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT

git archive "$commit" | tar -x -C "$source"
tar -c test/compat internal/cli/released_test.go | tar -x -C "$source"
mkdir -p "$record"
CGO_ENABLED=0 go -C "$source" test -vet=off -run '^TestReleased' ./test/compat ./internal/cli -record "$record"
