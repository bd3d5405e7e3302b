#!/usr/bin/env bash
# conformance-images.sh VERSION OUT.tar: makes the images that Kubernetes' e2e.test needs, with no registry. -help says more.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
export CGO_ENABLED=0 PATH=$project/bin/tools/bin:$PATH:/usr/local/go/bin

"$project/hack/setup.sh" go conformance
go -C "$project" build -o bin/conformance-images ./hack/conformance-images
exec "$project/bin/conformance-images" -project "$project" "$@"
