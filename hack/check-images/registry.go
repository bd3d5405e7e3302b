package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/kube-up/kube-up/internal/base/published"
)

const manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, " +
	"application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"

// registry is the URL of one that anyone may read.
type registry string

type platform struct{ OS, Architecture string }

// manifest is an index, which has Manifests, or else one image, whose platform is in its config.
type manifest struct {
	Manifests []struct {
		Digest   string
		Platform platform
	}
	Config struct{ Digest string }
}

// architectures lists those for which a tag has a Linux image. It goes by each image's own config, since an index can
// name an image that was not copied with it.
func (r registry) architectures(image published.Image) (found []string, err error) {
	var top manifest
	if err := r.get(image, "manifests/"+image.Tag, &top); err != nil {
		return nil, err
	}
	singles := []manifest{top}
	if top.Config.Digest == "" {
		singles = nil
	}
	for _, entry := range top.Manifests {
		if entry.Platform.OS == "linux" {
			var single manifest
			if err := r.get(image, "manifests/"+entry.Digest, &single); err != nil {
				return nil, err
			}
			singles = append(singles, single)
		}
	}
	for _, single := range singles {
		var config platform
		if err := r.get(image, "blobs/"+single.Config.Digest, &config); err != nil {
			return nil, err
		}
		if config.OS == "linux" {
			found = append(found, config.Architecture)
		}
	}
	return found, nil
}

func (r registry) get(image published.Image, path string, value any) error {
	request, err := http.NewRequest(http.MethodGet, fmt.Sprintf("%s/v2/%s/%s", r, image.Repository, path), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", manifestTypes)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	if err := json.NewDecoder(response.Body).Decode(value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
