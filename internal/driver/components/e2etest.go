package components

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kube-up/kube-up/internal/base/progress"
)

const (
	e2eProgram    = "e2e.test"
	ginkgoProgram = "ginkgo"
)

// TestPrograms are Kubernetes' own end-to-end tests, for this host.
type TestPrograms struct {
	// Kubernetes is the version that they test, with no leading v.
	Kubernetes  string
	E2E, Ginkgo string
}

func kubernetesTests(version string, p platform, releaseURL string) component {
	c := component{name: "kubernetes-test", version: version, programs: []string{e2eProgram, ginkgoProgram}}
	if isOwnServer(releaseURL) {
		c.ownServer = releaseURL
	} else {
		c.build = kubernetesBuild(version, c.programs, 900)
	}
	c.setArchive(testArchive(p), releaseURL)
	return c
}

func testArchive(p platform) string { return "kubernetes-test-" + p.String() + ".tar.gz" }

// ObtainTests returns the tests of a full version of Kubernetes, or of the user's build at an absolute path. A build
// that has none gets those of the version that it reports.
func ObtainTests(ctx context.Context, options Options, kubernetes string) (tests TestPrograms, err error) {
	f := newFetcher(options, host())
	var blobs []blob
	if filepath.IsAbs(kubernetes) {
		servers, err := newFetcher(options, options.machines()).ownKubernetes(ctx, kubernetes)
		if err == nil {
			tests.Kubernetes = servers[0].Version
			blobs, err = f.ownTests(ctx, kubernetes)
		}
		if err != nil {
			return tests, fmt.Errorf("kubernetes: %w", err)
		}
		if blobs == nil {
			progress.Notef(ctx, "%s lacks e2e.test or ginkgo, so those of Kubernetes %s are used. make WHAT='test/e2e/e2e.test ginkgo' builds them", kubernetes, tests.Kubernetes)
		}
	} else if tests.Kubernetes, err = parseVersion(kubernetes); err != nil {
		return tests, err
	}
	if blobs == nil {
		c := kubernetesTests(tests.Kubernetes, f.platform, options.ReleaseURL)
		if len(f.sourcesOf(c)) == 0 && !f.cached(&request{component: c}) {
			return tests, f.unknown("no allowed source has e2e.test of Kubernetes %s: it comes from the source %s, or from %s for a pinned version", c.version, SourceOfficial, SourceGo)
		}
		if blobs, err = f.obtain(ctx, []component{c}); err != nil {
			return tests, err
		}
	}
	chosen := selectionOf(blobs)
	tests.E2E, tests.Ginkgo = f.cache.program(chosen[e2eProgram]).Path, f.cache.program(chosen[ginkgoProgram]).Path
	return tests, nil
}

// ownTests stores the test programs that come with the user's build. It returns none unless both are there.
func (f *fetcher) ownTests(ctx context.Context, build string) ([]blob, error) {
	names := []string{e2eProgram, ginkgoProgram}
	paths := f.locateTests(build, names)
	if paths == nil {
		return nil, nil
	}
	return f.remember(ctx, "kubernetes-test", paths, func(w *workspace) ([]blob, error) {
		if len(paths) == len(names) {
			return w.addFiles(ctx, paths)
		}
		blobs, err := w.addTarball(ctx, paths[0], names)
		if err == nil && len(blobs) < len(names) {
			err = fmt.Errorf("%s lacks e2e.test or ginkgo", paths[0])
		}
		return blobs, err
	})
}

// locateTests returns the newest of what a tree holds: the two programs, or a test archive. That of a server
// archive lies beside it.
func (f *fetcher) locateTests(root string, names []string) (paths []string) {
	var newest os.FileInfo
	consider := func(candidate ...string) {
		if info, err := os.Stat(candidate[0]); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
			newest, paths = info, candidate
		}
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		consider(filepath.Join(filepath.Dir(root), testArchive(f.platform)))
		return paths
	}
	for _, dir := range append(buildDirs(f.platform), "test/bin", "kubernetes/test/bin", filepath.Join("platforms", f.platform.os, f.platform.arch)) {
		if present, _ := programsIn(filepath.Join(root, dir), names); len(present) == len(names) {
			consider(present...)
		}
	}
	for _, dir := range tarballDirs() {
		consider(filepath.Join(root, dir, testArchive(f.platform)))
	}
	return paths
}
