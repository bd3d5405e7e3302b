package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/base/archive"
)

// A registry serves an archive's images to those who pull them, whichever host their names give.
type registry struct {
	files map[string][]byte
	// manifests holds the digests of manifests, by REPOSITORY:TAG and REPOSITORY:DIGEST.
	manifests map[string]string
}

func readRegistry(content io.Reader) (registry, error) {
	r := registry{map[string][]byte{}, map[string]string{}}
	err := archive.Walk(content, func(header *tar.Header, member io.Reader) error {
		r.files[header.Name] = make([]byte, header.Size)
		_, err := io.ReadFull(member, r.files[header.Name])
		return err
	})
	if err != nil {
		return r, err
	}
	var listing index
	if err := json.Unmarshal(r.files["index.json"], &listing); err != nil {
		return r, fmt.Errorf("not an archive of this program's: index.json: %w", err)
	}
	for _, manifest := range listing.Manifests {
		repository, tag := splitName(manifest.Annotations[nameAnnotation])
		r.manifests[repository+":"+tag] = manifest.Digest
		r.manifests[repository+":"+manifest.Digest] = manifest.Digest
	}
	return r, nil
}

func (r registry) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /v2/{object...}", func(w http.ResponseWriter, request *http.Request) {
		dir, reference := path.Split(request.PathValue("object"))
		var digest, mediaType string
		if repository, found := strings.CutSuffix(dir, "/manifests/"); found {
			digest, mediaType = r.manifests[repository+":"+reference], manifestType
		} else if strings.HasSuffix(dir, "/blobs/") && strings.HasPrefix(reference, "sha256:") {
			digest, mediaType = reference, "application/octet-stream"
		}
		data := r.files[blobPath(digest)]
		if len(data) == 0 {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Docker-Content-Digest", digest)
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(data))
	})
	return mux
}
