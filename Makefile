# Every target installs what it lacks, through hack/setup.sh.
export CGO_ENABLED := 0
export PATH := $(CURDIR)/bin/tools/bin:$(PATH):/usr/local/go/bin:/usr/sbin:/sbin
# These make a cold build shorter; goflags.go, beside the file, says how.
export GOFLAGS := $(shell env "PATH=$(PATH)" go env GOFLAGS 2>/dev/null) $(shell cat internal/driver/components/goflags.txt)
# Releases and their programs are compiled without them.
AS_RELEASED := export GOFLAGS="$$GOFLAGS -gcflags=all=";

# ARGS goes to kube-up, as in: make up ARGS='--nodes 3'
ARGS ?=
# RUN narrows the real-cluster tests, as in: make test-extended RUN=TestUpgrade
RUN ?= .
# KUBERNETES is the version that make conformance tests. STAND_INS=1 builds its images here, for lack of a registry.
PINS = $(shell env "PATH=$(PATH)" CGO_ENABLED=0 go run ./hack/pins)
KUBERNETES ?= $(firstword $(PINS))
STAND_INS ?= $(KUBE_UP_ISOLATED)
# The compiler then spends less on garbage collection. It does not change what Go caches.
GO := GOGC=$(or $(GOGC),1600) GOMEMLIMIT=$(or $(GOMEMLIMIT),1GiB) go
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=KUBE_UP_ISOLATED,KUBE_UP_SOURCES) env "PATH=$$PATH"
FETCH = $(AS_ROOT) KUBE_UP_HOME=$(CURDIR)/bin/none KUBECONFIG=$(CURDIR)/bin/none/config bin/kube-up fetch

.PHONY: build up down test test-unit test-race test-e2e test-extended test-long test-kind test-jobs test-versions test-shared precompile released test-gce test-scale test-vm conformance conformance-disks soak release lint cross bench bench-first-up check-images

# A first build downloads every module before it compiles anything, so the base of Go's own library is compiled meanwhile.
build:
	@hack/setup.sh go
	@echo 'Building bin/kube-up (a few minutes the first time)'
	@$(GO) build fmt net & $(GO) build -ldflags='-s -w' -o bin/kube-up ./cmd/kube-up && wait
	@ln -sf kube-up bin/kube-down
	@ln -sf kube-up bin/kubetest2-kubeup

up: build
	@hack/setup.sh host
	@bin/kube-up up $(ARGS)

down: build
	@bin/kube-up down $(ARGS)

test: test-unit test-e2e

test-unit:
	@hack/setup.sh go
	$(GO) test -vet=off ./...

# The race detector needs every library compiled again, which takes longer than all of make test.
# With -short, tests that repeat themselves do so less often.
test-race:
	@hack/setup.sh go race
	CGO_ENABLED=1 $(GO) test -race -gcflags=all=-dwarf=false -short -vet=off ./...

# Compiles what the tests would stop to compile, in the order in which they need it.
precompile: build
	$(FETCH)
	$(FETCH) --set KUBE_ENABLE_KONNECTIVITY_SERVICE=true --set KUBE_ENABLE_METRICS_SERVER=true --set NETWORK_POLICY_PROVIDER=kube-network-policies
	$(GO) -C test/gce/ccm list -export . >/dev/null

test-e2e: build
	@hack/setup.sh host test
	hack/test-tagged.sh e2e '$(RUN)'

test-extended: build
	@hack/setup.sh host test extended deb
	LEAVE_OUT='TestLong.*' hack/test-tagged.sh extended '$(RUN)'

# The released kube-up and its programs share no library with today's, so compiling them is too long for CI.
released: build
	$(AS_RELEASED) $(subst bin/kube-up,"$$(hack/build-released.sh)",$(FETCH))

# What CI has no time for. Run it, and make test-race, before a release.
test-long: released
	@hack/setup.sh host test images disks xfs
	hack/test-tagged.sh extended '$(if $(filter .,$(RUN)),^TestLong,$(RUN))' ./test/e2e ./test/operate ./test/gce ./test/apps
	$(if $(filter .,$(RUN)),$(MAKE) test-jobs test-kind)

# Real kind files from ../shared, IPv6, flannel, and components' files.
test-kind: build
	@hack/setup.sh host test
	hack/test-tagged.sh extended,shared '$(RUN)' ./test/kind

# Two of Kubernetes' CI jobs, from ../shared, with a few specs of its e2e.test; then the clusters of two more.
test-jobs: build
	@hack/setup.sh host test
	hack/conformance-images.sh '$(KUBERNETES)' bin/conformance-images.tar
	$(FETCH) --kubernetes '$(KUBERNETES)' --set KUBE_CONFIG_FILE=config-test.sh
	TEST_KUBERNETES='$(KUBERNETES)' LEAVE_OUT=TestLongOtherJobs hack/test-tagged.sh shared '^TestLong' ./test/legacy
	hack/test-tagged.sh shared '^TestLongOtherJobs$$' ./test/legacy

# The core test on each pinned minor version, or those of VERSIONS, then one cluster through all of them.
# Each is fetched first, since compiling it takes longer than a test may.
test-versions: VERSIONS ?= $(PINS)
test-versions: build
	@hack/setup.sh host test
	for version in $(PINS); do $(FETCH) --kubernetes $$version || exit; done
	@failed=; for version in $(VERSIONS); do \
	  echo "=== Kubernetes $$version"; \
	  TEST_KUBERNETES=$$version hack/test-tagged.sh e2e '^TestCluster$$' ./test/e2e || failed="$$failed $$version"; \
	done; \
	echo '=== The upgrade through every minor version'; \
	hack/test-tagged.sh versions . ./test/versions || failed="$$failed upgrade"; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }

# These tests read ../shared, which is not part of the repository.
test-shared: build
	@hack/setup.sh host test
	LEAVE_OUT='TestLong.*' hack/test-tagged.sh shared '$(RUN)'

test-gce: released
	@hack/setup.sh host test
	hack/test-tagged.sh extended '$(RUN)' ./test/gce ./test/gce/local/... ./internal/cloud/gce/...

# 50, 500 and 5,000 workers that are only records in the simulator.
test-scale: build
	@hack/setup.sh host test
	GOFLAGS="$$(go env GOFLAGS) -v" hack/test-tagged.sh extended . ./test/gce/scale

# ARGS='-help' lists the benchmark's flags. RELEASED= leaves the first release out, which spares compiling it.
bench: RELEASED ?= 1
bench: build
	@hack/setup.sh host bench disks
	@$(GO) build -ldflags=-s -o bin/ ./hack/bench ./test/workload
	@$(AS_RELEASED) $(AS_ROOT) bin/bench $(if $(RELEASED),-released "$$(hack/build-released.sh)") $(ARGS)

# It compiles everything twice, so it is no part of make bench.
bench-first-up:
	@hack/setup.sh go host
	@$(AS_ROOT) hack/bench-first-up.sh

# PARTS is any of local, rootless, container and gce; the default is all.
test-vm: build
	@hack/setup.sh vm
	hack/test-vm.sh $(PARTS)

# ARGS='--focus sig-apps' narrows it, and ARGS=--resume goes on from an interrupted run.
conformance: IMAGES = $(if $(filter 1,$(STAND_INS)),bin/conformance-images.tar)
conformance: build
	@hack/setup.sh host
	$(if $(IMAGES),hack/conformance-images.sh '$(KUBERNETES)' $(IMAGES))
	$(IMAGES:%=hack/conformance-images.sh -serve %) bin/kube-up test --conformance --kubernetes '$(KUBERNETES)' \
	  $(IMAGES:%=--load % --set KUBERNETES_REGISTRY_PULL_THROUGH_HOST=@MIRROR@) $(ARGS)

# Kubernetes' External Storage specs, against the addon disks.
conformance-disks:
	@hack/setup.sh disks xfs
	$(MAKE) conformance ARGS="--config test/apps/testdata/disks-cluster.yaml --label-filter '' --focus External.Storage $(ARGS) \
	  -- -storage.testdriver=$(CURDIR)/test/apps/testdata/disks-testdriver.yaml"

# SEED changes the random moments.
soak: build
	@hack/setup.sh host test
	GOFLAGS="$$(go env GOFLAGS) -v" TEST_TIMEOUT=8h hack/test-tagged.sh soak '$(RUN)' ./test/soak

# This asks the real registry, unless ARGS='-registry URL' names a mirror.
check-images:
	@hack/setup.sh go
	$(GO) run ./hack/check-images $(ARGS)

# VERSION defaults to the last tag.
release: build
	@hack/setup.sh deb
	$(AS_RELEASED) KUBE_UP_CACHE=$(CURDIR)/bin/release-cache hack/release.sh

.PHONY: image test-image

# ARGS='-help' lists the flags.
image: build
	@hack/setup.sh host image
	KUBE_UP_BINARY=$(CURDIR)/bin/kube-up $(GO) run ./hack/image $(ARGS)

# The image in Podman, with the examples of docs/containers.md, and the GitHub Action's script.
test-image: build
	@hack/setup.sh host test image test-image
	hack/test-tagged.sh extended '$(if $(filter .,$(RUN)),^TestLong,$(RUN))' ./test/release

# The linter caches findings by content and with their paths, so two checkouts cannot share its cache.
lint:
	@hack/setup.sh go lint
	$(GO) vet -tags e2e,extended,shared,soak,versions ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache golangci-lint run
	go mod tidy -diff
	go -C test/gce/ccm mod tidy -diff
	go -C test/standin mod tidy -diff
	go -C test/kind/flannel mod tidy -diff
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

# The driver also runs on macOS and on Arm.
cross:
	@hack/setup.sh go
	GOOS=darwin GOARCH=arm64 $(GO) build -o /dev/null ./cmd/kube-up
