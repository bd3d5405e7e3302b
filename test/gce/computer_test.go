//go:build extended && linux

package gce

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/kube-up/kube-up/test/gcesim"
	"github.com/kube-up/kube-up/test/gcesim/vms"
	"github.com/kube-up/kube-up/test/harness"
)

// computer runs the built binary as a user would, with a home of its own that starts empty. Its default credentials
// come from the simulator's metadata server.
type computer struct {
	home string
	// programs continues KUBE_UP_EXTRA_PROGRAMS.
	programs string
}

// newComputer takes further lines for the config file's gce section.
func newComputer(t *testing.T, name string, settings ...string) computer {
	c := computer{home: t.TempDir()}
	lines := append([]string{
		"project: " + gcesim.Project, "apiEndpoint: " + vms.Endpoint, "storageEndpoint: " + vms.Endpoint, "identityKeysURL: " + vms.IdentityKeysURL,
	}, settings...)
	// The CSI driver's images cannot be pulled here.
	text := fmt.Sprintf("version: 1\nname: %s\nprovider: gce\naddons: {enabled: {pdcsi-driver: false}}\ngce:\n  %s\n", name, strings.Join(lines, "\n  "))
	text += "registries: [{host: registry.k8s.io, mirrors: ['" + vms.RegistryMirror + "']}]\n"
	must(t, os.WriteFile(c.path("config.yaml"), []byte(text), 0o644))
	return c
}

func (c computer) path(name string) string { return filepath.Join(c.home, name) }

func (c computer) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 6*time.Minute)
	defer cancel()
	self, _ := os.Executable()
	command := exec.CommandContext(ctx, os.Getenv("KUBE_UP_BINARY"), append([]string{args[0], "--config", c.path("config.yaml"), "--timeout", "5m"}, args[1:]...)...)
	command.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + c.home, "KUBE_UP_HOME=" + c.path("state"), "KUBECONFIG=" + c.path("kubeconfig"),
		"GCE_METADATA_HOST=" + vms.MetadataHost, "KUBE_UP_ISOLATED=1", "KUBE_UP_SOURCES=conda,go", "KUBE_UP_CACHE=" + os.Getenv("KUBE_UP_CACHE"),
		harness.PinnedDefault(),
		"KUBE_UP_EXTRA_PROGRAMS=probe=" + self + c.programs,
	}
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kube-up %s: %w\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (c computer) run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := c.try(args...)
	must(t, err)
	return output
}

func (c computer) kubectl(args ...string) (string, error) {
	return c.try(append([]string{"kubectl", "--", "--request-timeout=10s"}, args...)...)
}

// await repeats a kubectl command until it prints what accept wants, and returns that.
func (c computer) await(t *testing.T, accept func(string) bool, args ...string) (output string) {
	t.Helper()
	eventually(t, func() (err error) {
		if output, err = c.kubectl(args...); err == nil && !accept(output) {
			err = fmt.Errorf("kubectl %s printed %q", strings.Join(args, " "), output)
		}
		return err
	})
	return output
}

func is(want string) func(string) bool { return func(got string) bool { return got == want } }

func anything(got string) bool { return got != "" }

// takeDownAtEnd first keeps the logs of a failed test.
func (c computer) takeDownAtEnd(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			dir := filepath.Join(cmp.Or(os.Getenv("ARTIFACTS"), "../../_artifacts"), t.Name())
			_, err := c.try("logs", dir)
			t.Logf("the logs are in %s (%v)", dir, err)
		}
		c.run(t, "down")
	})
}

// console is the Compute API, for what a user would do in Google's console.
func console(t *testing.T) *compute.Service {
	tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: gcesim.OwnerToken})
	service, err := compute.NewService(t.Context(), option.WithEndpoint(vms.Endpoint+"/compute/v1/"), option.WithHTTPClient(oauth2.NewClient(t.Context(), tokens)))
	must(t, err)
	return service
}
