package components

import (
	"crypto/sha512"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func wantTests(t *testing.T, tests TestPrograms, err error, version, maker string) {
	t.Helper()
	e2e, _ := os.ReadFile(tests.E2E)
	ginkgo, _ := os.ReadFile(tests.Ginkgo)
	if err != nil || tests.Kubernetes != version || string(e2e) != maker+" e2e.test" || string(ginkgo) != maker+" ginkgo" {
		t.Errorf("got %+v with %q and %q (%v), want %s from %s", tests, e2e, ginkgo, err, version, maker)
	}
}

func (r *releases) publishTests(folder string) string {
	name := folder + "/" + testArchive(host())
	r.files[name] = officialTarball("kubernetes/test/bin/", "e2e_node.test", e2eProgram, ginkgoProgram)
	r.files[name+".sha512"] = fmt.Appendf(nil, "%x\n", sha512.Sum512(r.files[name]))
	return name
}

func TestTestsComeFromTheArchiveBesideTheServers(t *testing.T) {
	for version, folder := range map[string]string{"1.35.1": "/dl.k8s.io/release", "1.36.0-alpha.1.7+abc": "/dl.k8s.io/ci", "1.35.2": "/own"} {
		server := serveReleases(t)
		options, archive := mirrored(t, server.url), server.publishTests(folder+"/v"+version)
		if folder == "/own" {
			options.ReleaseURL = server.url + folder
		}
		for range 2 {
			tests, err := ObtainTests(t.Context(), options, version)
			wantTests(t, tests, err, version, "official")
		}
		if count := server.count(testArchive(host())); count != 1 {
			t.Errorf("the archive of %s was fetched %d times", version, count)
		}
		server.files[archive], options.CacheDir = []byte("swapped"), t.TempDir()
		_, err := ObtainTests(t.Context(), options, version)
		wantError(t, err, "wrong checksum")
	}
}

// testingGo makes a test program only for go test -c, and only if that is stamped and shares the servers' build cache.
const testingGo = `
case "$*" in *-tags=selinux,notest,grpcnotrace*) ;; *) exit 1 ;; esac
[ "$1" != list ] || exit 0
case "$*" in *component-base/version.gitVersion=v1.*) ;; *) exit 1 ;; esac
verb="$1 $2"
while [ "$1" != -o ]; do shift; done
case "$verb $3" in
"test -c k8s.io/kubernetes/test/e2e") printf 'compiled e2e.test' >"$2/e2e.test" ;;
"build -v github.com/onsi/ginkgo/v2/ginkgo") printf 'compiled ginkgo' >"$2/ginkgo" ;;
esac`

func TestTestsOfAPinnedVersionAreCompiled(t *testing.T) {
	installClient(t, "go", testingGo)
	options := withoutKubernetes(t, "", SourceConda, SourceGo)
	var events []string
	tests, err := ObtainTests(listening(t, &events), options, newestPin())
	if wantTests(t, tests, err, newestPin(), "compiled"); !regexp.MustCompile(`^note .* \d+ min\nstarted Compile`).MatchString(strings.Join(events, "\n")) {
		t.Errorf("got the events %q", events)
	}
	if _, err := ObtainTests(t.Context(), options, "1.33.4"); !errors.As(err, new(*UnknownVersion)) {
		t.Errorf("for a version that is not pinned, got %v", err)
	}
}

func TestTestsComeWithAnOwnBuild(t *testing.T) {
	f, names := newFetcher(Options{CacheDir: t.TempDir()}, host()), []string{e2eProgram, ginkgoProgram}
	for build, files := range map[string][]string{
		".":             {"_output/bin/e2e.test", "_output/bin/ginkgo"},
		"tree":          {"tree/_output/release-tars/" + testArchive(host())},
		"server.tar.gz": {"server.tar.gz", testArchive(host())},
	} {
		root := t.TempDir()
		writeFile(t, filepath.Join(root, "bin", e2eProgram), []byte("one of the two"))
		if blobs, err := f.ownTests(t.Context(), root); blobs != nil || err != nil {
			t.Errorf("a build with no ginkgo gave %v, %v", blobs, err)
		}
		for _, file := range files {
			content := []byte("official " + filepath.Base(file))
			if strings.HasSuffix(file, ".gz") {
				content = officialTarball("kubernetes/test/bin/", names...)
			}
			writeFile(t, filepath.Join(root, file), content)
		}
		blobs, err := f.ownTests(t.Context(), filepath.Join(root, build))
		found := selectionOf(blobs)
		wantTests(t, TestPrograms{E2E: f.cache.program(found[e2eProgram]).Path, Ginkgo: f.cache.program(found[ginkgoProgram]).Path}, err, "", "official")
	}
}
