package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/published"
)

func TestCheck(t *testing.T) {
	entry := func(digest, os string) string { return `{"digest":"` + digest + `","platform":{"os":"` + os + `"}}` }
	index := func(entries ...string) string { return `{"manifests":[` + strings.Join(entries, ",") + `]}` }
	documents := map[string]string{
		"manifests/both":     index(entry("intel", "linux"), entry("arm", "linux"), entry("attestation", "unknown")),
		"manifests/windows":  index(entry("intel", "linux"), entry("arm", "windows")),
		"manifests/dangling": index(entry("intel", "linux"), entry("gone", "linux")),
		"manifests/intel":    `{"config":{"digest":"intel"}}`,
		"manifests/arm":      `{"config":{"digest":"arm"}}`,
		"manifests/page":     "<html>",
		"blobs/intel":        `{"os":"linux","architecture":"amd64"}`,
		"blobs/arm":          `{"os":"linux","architecture":"arm64"}`,
	}
	// Like the real one, it sends every request on to a mirror.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, mirrored := strings.CutPrefix(r.URL.Path, "/mirror/v2/team/app/")
		switch {
		case !mirrored:
			http.Redirect(w, r, "/mirror"+r.URL.Path, http.StatusTemporaryRedirect)
		case documents[path] == "" || !strings.Contains(r.Header.Get("Accept"), "image.index"):
			http.NotFound(w, r)
		default:
			_, _ = io.WriteString(w, documents[path])
		}
	}))
	defer server.Close()
	for _, test := range []struct {
		tag, architectures, want string
		failed                   int
	}{
		{"both", "amd64 arm64", "amd64 arm64", 0},
		{"intel", "amd64", "amd64", 0},
		{"intel", "amd64 arm64", "not published for arm64", 1},
		{"windows", "amd64 arm64", "not published for arm64", 1},
		{"dangling", "amd64 arm64", "manifests/gone: 404", 1},
		{"git-tag", "amd64", "manifests/git-tag: 404", 1},
		{"page", "amd64", "manifests/page: invalid character", 1},
	} {
		var out strings.Builder
		image := published.Image{Repository: "team/app", Tag: test.tag, Architectures: strings.Fields(test.architectures)}
		if failed := check(&out, registry(server.URL), []published.Image{image}); failed != test.failed || !strings.Contains(out.String(), image.String()+": "+test.want) {
			t.Errorf("%s for %s: %d failed, and it printed %q", test.tag, test.architectures, failed, &out)
		}
	}
}
