package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/published"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
)

var imageField = regexp.MustCompile(`\bimage"?: *"?([^\s",}]+)`)

// renderedImages returns what a master on GCE and all addons pull.
func renderedImages(t *testing.T, minor int) (images []string) {
	input := inputFor(t, config.MasterPool, "{provider: gce, konnectivity: {enabled: true}, kubeProxy: {runAs: daemonset}, addons: {enabled: {metrics-server: true, nodelocaldns: true}}}")
	input.Config.KubernetesVersion = fmt.Sprintf("1.%d.0-alpha.1", minor)
	for _, addon := range addons.Catalogue() {
		input.Config.Spec.Addons.Enabled[addon.Name] = true
	}
	for _, file := range rendered(t, input).Files {
		for _, match := range imageField.FindAllSubmatch(file.Data, -1) {
			if image := string(match[1]); image != nodeconfig.BaseImage && !slices.Contains(images, image) {
				images = append(images, image)
			}
		}
	}
	return images
}

func TestImagesArePublished(t *testing.T) {
	list, used := published.Images(), map[string]bool{}
	for minor, manager := range map[int]string{31: "v32.", 32: "v32.", 33: "v33.", 34: "v34.", 35: "v35.", 36: "v36.", 37: "v36."} {
		images := renderedImages(t, minor)
		if !strings.Contains(strings.Join(images, " "), "/cloud-controller-manager:"+manager) {
			t.Errorf("1.%d lacks a cloud-controller-manager %s*: %q", minor, manager, images)
		}
		architectures := []string{"amd64"}
		// The provider refuses Arm machines with an older Kubernetes.
		if minor >= 34 {
			architectures = append(architectures, "arm64")
		}
		for _, name := range images {
			used[name] = true
			for _, arch := range architectures {
				if !slices.ContainsFunc(list, func(i published.Image) bool { return i.String() == name && slices.Contains(i.Architectures, arch) }) {
					t.Errorf("1.%d pulls %s, which internal/base/published does not list for %s", minor, name, arch)
				}
			}
		}
	}
	for _, image := range list {
		if !used[image.String()] {
			t.Errorf("nothing renders %s: take it off the list", image)
		}
	}
}
