package components

import (
	"crypto/sha512"
	"fmt"
	"testing"

	"github.com/kube-up/kube-up/pkg/config"
)

const ciBuild = "1.38.0-alpha.1.7+abc"

// publishBuild puts ciBuild's server tarball below a folder, and nowhere else.
func (r *releases) publishBuild(folder string) {
	name := folder + "/v" + ciBuild + "/kubernetes-server-linux-amd64.tar.gz"
	r.files[name] = officialTarball("kubernetes/server/bin/", append(serverPrograms(), "kubectl", "kube-log-runner")...)
	r.files[name+".sha512"] = fmt.Appendf(nil, "%x\n", sha512.Sum512(r.files[name]))
}

func TestArchivesAreFoundFromTheirMarker(t *testing.T) {
	for _, test := range []struct{ name, marker, folder string }{
		{"https://dl.k8s.io/ci/latest.txt", "/dl.k8s.io/ci/latest.txt", "/dl.k8s.io/ci"},
		{"https://dl.k8s.io/ci/fast/latest-fast.txt", "/dl.k8s.io/ci/fast/latest-fast.txt", "/dl.k8s.io/ci/fast"},
		{"https://dl.k8s.io/ci/latest-fast.txt", "/dl.k8s.io/ci/latest-fast.txt", "/dl.k8s.io/ci/fast"},
		{"ci/latest-fast", "/dl.k8s.io/ci/latest-fast.txt", "/dl.k8s.io/ci/fast"},
		{"ci/fast/latest-fast", "/dl.k8s.io/ci/fast/latest-fast.txt", "/dl.k8s.io/ci/fast"},
		{"https://builds.example/nightly/green", "/builds.example/nightly/green", "/builds.example/nightly"},
	} {
		server := serveReleases(t)
		server.files[test.marker] = []byte("v" + ciBuild + "\n")
		server.publishBuild(test.folder)
		options := mirrored(t, server.url)
		release, err := FindRelease(t.Context(), options, test.name)
		if err != nil || release.Version != ciBuild || release.URL() != "https:/"+test.folder {
			t.Fatalf("%s: got %s at %s, %v", test.name, release.Version, release.URL(), err)
		}
		options.ReleaseURL = release.URL()
		wantContent(t, obtain(t, options, config.Spec{Kubernetes: release.Version}), "kubelet", "official kubelet")
	}
}

func TestAFastBuildIsFoundByItsVersionAlone(t *testing.T) {
	server := serveReleases(t)
	server.publishBuild("/dl.k8s.io/ci/fast")
	wantContent(t, obtain(t, mirrored(t, server.url), config.Spec{Kubernetes: ciBuild}), "kubelet", "official kubelet")
}

func TestMarkerURLsAndSources(t *testing.T) {
	server := serveReleases(t)
	server.files["/own/latest.txt"] = []byte("v" + ciBuild)
	options := Options{Sources: []string{SourceConda, SourceGo}, Mirror: server.url, ReleaseURL: server.url + "/other"}
	if release, err := FindRelease(t.Context(), options, server.url+"/own/latest.txt"); err != nil || release.URL() != server.url+"/own" {
		t.Errorf("a server of one's own: got %s, %v", release.URL(), err)
	}
	options.ReleaseURL = ""
	if release, err := FindRelease(t.Context(), options, "https://dl.k8s.io/release/stable.txt"); err != nil || release.Version != newestPin() || release.URL() != "" {
		t.Errorf("stable: got %s at %q, %v", release.Version, release.URL(), err)
	}
	for name, want := range map[string]string{
		"https://dl.k8s.io/ci/latest.txt": "KUBE_UP_SOURCES", "https://storage.googleapis.com/k8s-release-dev/ci/latest.txt": "KUBE_UP_SOURCES",
		"gs://bucket/ci/latest.txt": "https://", server.url: "name a file", server.url + "/own/absent.txt": "404", "stabel": "not a version",
	} {
		_, err := FindRelease(t.Context(), options, name)
		wantError(t, err, want)
	}
	if asked := server.count("latest.txt"); asked != 1 {
		t.Errorf("%d markers were read", asked)
	}
}
