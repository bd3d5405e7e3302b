//go:build extended || shared

package legacy

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/test/harness"
)

const hostPlatform = runtime.GOOS + "-" + runtime.GOARCH

// builds is a server of CI builds on loopback, whose marker ci/latest.txt names its one version.
type builds struct{ url, dir string }

func serveBuilds(t *testing.T, e *harness.Env, version string) builds {
	e.WriteFile(t, "builds/ci/latest.txt", version+"\n")
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(e.Dir, "builds"))))
	t.Cleanup(server.Close)
	return builds{server.URL, filepath.Join(e.Dir, "builds/ci", version)}
}

// publishTests offers what the ginkgo tester downloads.
func (b builds) publishTests(t *testing.T, e2e, ginkgo, kubectl string) {
	t.Helper()
	if err := files.CopyProgram(kubectl, filepath.Join(b.dir, "bin", runtime.GOOS, runtime.GOARCH, "kubectl")); err != nil {
		t.Fatal(err)
	}
	b.publish(t, "kubernetes-test-"+hostPlatform, map[string]string{"test/bin/e2e.test": e2e, "test/bin/ginkgo": ginkgo})
}

// publish makes an archive and its checksum. Members maps their names, below its one folder, to files.
func (b builds) publish(t *testing.T, name string, members map[string]string) {
	t.Helper()
	if err := os.MkdirAll(b.dir, 0o755); err != nil {
		t.Fatal(err)
	}
	file, err := os.Create(filepath.Join(b.dir, name+".tar.gz"))
	if err != nil {
		t.Fatal(err)
	}
	sum := sha512.New()
	zip, _ := gzip.NewWriterLevel(io.MultiWriter(file, sum), gzip.NoCompression)
	archive := tar.NewWriter(zip)
	for member, path := range members {
		data, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, archive.WriteHeader(&tar.Header{Name: "kubernetes/" + member, Mode: 0o755, Size: int64(len(data))}))
		_, _ = archive.Write(data) // Close reports it.
	}
	err = errors.Join(err, archive.Close(), zip.Close(), file.Close())
	if err := errors.Join(err, os.WriteFile(file.Name()+".sha512", fmt.Appendf(nil, "%x\n", sum.Sum(nil)), 0o644)); err != nil {
		t.Fatal(err)
	}
}
