#!/bin/bash
# update.sh [RECIPE...] writes the wrapper modules' go.mod and go.sum afresh from the project's own.
# A module that a program would raise is held at the project's version, so that both share Go's build cache.
set -euo pipefail
recipes=$(cd "$(dirname "$0")" && pwd)
project=$recipes/../../../..
export GOWORK=off GOOS=linux CGO_ENABLED=0

# update RECIPE HELD MODULE@VERSION... -- PACKAGE...; HELD is a regular expression of the modules that may be held.
update() (
  recipe=$recipes/$1 held=$2 modules=()
  shift 2
  while [ "$1" != -- ]; do modules+=("$1") && shift; done
  shift
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$recipe"
  cp -R "$recipe/." "$project/go.mod" "$project/go.sum" "$work"
  cd "$work"
  for main in */main.go.txt; do [ ! -e "$main" ] || mv "$main" "${main%.txt}"; done
  go mod edit -module kube-up.local/programs
  go get "${modules[@]}" 2>&1 | tee get.log | awk -v held="$held" '$2 == "upgraded" && $3 ~ held { print $3, $4 }' >held.log ||
    { cat get.log >&2 && exit 1; }
  while read -r module version; do go mod edit -replace "$module=$module@$version"; done <held.log
  for arch in amd64 arm64; do GOARCH=$arch go list -mod=mod -deps "$@" >/dev/null; done
  cp go.mod "$recipe/go.mod.txt"
  cp go.sum "$recipe/go.sum.txt"
)

[ $# -gt 0 ] || set -- core metrics-server konnectivity kube-network-policies
for name in "$@"; do
  case $name in
  core)
    # Only what client-go is built on: etcd and CoreDNS need their newer Prometheus and etcd libraries.
    update core 'go-spew|go-difflib|go-restful|^go.yaml.in/|/spf13/' \
      github.com/containerd/containerd/v2@v2.2.10 github.com/coredns/coredns@v1.13.2 \
      go.etcd.io/etcd/{server,etcdutl}/v3@v3.6.18 github.com/containernetworking/plugins@v1.9.1 -- \
      ./containerd ./coredns github.com/containerd/containerd/v2/cmd/{containerd-shim-runc-v2,ctr} \
      go.etcd.io/etcd/{server,etcdutl}/v3 k8s.io/component-base/logs/kube-log-runner \
      github.com/containernetworking/plugins/plugins/{main/ptp,main/loopback,ipam/host-local,meta/portmap}
    ;;
  metrics-server)
    update "$name" . sigs.k8s.io/metrics-server@v0.8.1 k8s.io/metrics@v0.34.13 -- sigs.k8s.io/metrics-server/cmd/metrics-server
    ;;
  konnectivity)
    # It needs a newer client-go, so it shares little.
    update "$name" '^$' \
      sigs.k8s.io/apiserver-network-proxy@v0.36.0 -- sigs.k8s.io/apiserver-network-proxy/cmd/{server,agent}
    ;;
  kube-network-policies)
    update "$name" . sigs.k8s.io/kube-network-policies@v0.8.0 -- sigs.k8s.io/kube-network-policies/cmd
    ;;
  *) echo "unknown recipe $name" >&2 && exit 2 ;;
  esac
done
