// Package imageserver plays a container registry that has one image.
package imageserver

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"
)

// New serves an archive that image.Write made, under every name and tag.
func New(archive io.Reader) (http.Handler, error) {
	files, contents := map[string][]byte{}, map[string][]byte{}
	for members := tar.NewReader(archive); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			files[header.Name], err = io.ReadAll(members)
		}
		if err != nil {
			return nil, err
		}
	}
	describe := func(kind string, data []byte) map[string]any {
		name := digest(data)
		contents[name] = data
		return map[string]any{"mediaType": "application/vnd.oci.image." + kind, "digest": name, "size": len(data)}
	}
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifest, err := json.Marshal(map[string]any{
		"schemaVersion": 2, "mediaType": manifestType,
		"config": describe("config.v1+json", files["config.json"]), "layers": []any{describe("layer.v1.tar", files["layer.tar"])},
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := contents[path.Base(r.URL.Path)]
		if strings.Contains(r.URL.Path, "/manifests/") {
			content = manifest
			w.Header().Set("Content-Type", manifestType)
			w.Header().Set("Docker-Content-Digest", digest(manifest))
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}), err
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
