//go:build linux

package vms

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/kube-up/kube-up/internal/base/published"
	"github.com/kube-up/kube-up/internal/node/image"
	"github.com/kube-up/kube-up/test/imageserver"
)

// RegistryMirror stands in for Kubernetes' registry.
const RegistryMirror = Endpoint

// registry has only the cloud-controller-manager, under the tags that are published. Like upstream's image, its own
// holds the program and no C library.
func registry(cloudManager string) http.HandlerFunc {
	const program = "/cloud-controller-manager"
	build := sync.OnceValues(func() (http.Handler, error) {
		var archive bytes.Buffer
		if err := image.Write(&archive, image.Contents{EntryPoint: program, Programs: map[string]string{program: cloudManager}}); err != nil {
			return nil, err
		}
		return imageserver.New(&archive)
	})
	return func(w http.ResponseWriter, r *http.Request) {
		known := slices.ContainsFunc(published.Images(), func(i published.Image) bool {
			rest, found := strings.CutPrefix(r.URL.Path, "/v2/"+i.Repository)
			return found && strings.HasSuffix(i.Repository, program) && (rest == "/manifests/"+i.Tag || strings.Contains(rest, "/sha256:"))
		})
		if !known {
			http.NotFound(w, r)
		} else if server, err := build(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}
