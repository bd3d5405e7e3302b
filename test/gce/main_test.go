//go:build extended && linux

package gce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud/cloudtest"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
	"github.com/kube-up/kube-up/test/gcesim/vms"
)

// TestMain fetches and builds what the tests need, and then runs them where they can reach nothing.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "internal":
		if err := standIn(os.Args[2], os.Args[3:]); err != nil {
			log.Fatal(err)
		}
	case vms.Isolated():
		os.Exit(m.Run())
	default:
		env, err := prepare()
		if err == nil {
			err = vms.Isolate(env...)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

// standIn lets the test binary be the programs that machines and pods run.
func standIn(program string, args []string) error {
	switch program {
	case "agent":
		return cloudtest.Agent()
	case "serve":
		return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			name, _ := os.Hostname()
			_, _ = io.WriteString(w, name)
		}))
	case "get":
		body, err := get(args[0])
		fmt.Print(body)
		return err
	}
	return errors.New("no such program: " + program)
}

func get(url string) (string, error) {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}

// prepare returns the environment that tells the isolated tests where their programs are.
func prepare() ([]string, error) {
	bin, err := filepath.Abs("../../bin")
	if err != nil {
		return nil, err
	}
	binary := os.Getenv("KUBE_UP_BINARY")
	if binary == "" {
		binary = filepath.Join(bin, "kube-up")
		if err := build("../../cmd/kube-up", binary); err != nil {
			return nil, err
		}
	}
	controllers := filepath.Join(bin, "gce-cloud-controller-manager")
	if err := build("ccm", controllers); err != nil {
		return nil, err
	}
	// The cache is that of local clusters, which the other tests have filled.
	options, err := components.OptionsFromEnv(components.ForThisHost)
	options.StaticLogRunner = true
	if err == nil {
		err = os.Setenv("KUBE_UP_BINARY", binary)
	}
	for _, version := range []string{oldKubernetes, config.Default().Kubernetes} {
		spec := config.Default()
		spec.Kubernetes = version
		if err = errors.Join(err, spec.Resolve()); err == nil {
			_, err = components.Obtain(context.Background(), options, spec)
		}
	}
	return []string{"KUBE_UP_CACHE=" + options.CacheDir, controllersVariable + "=" + controllers}, err
}

// oldKubernetes is what the upgrade starts from.
const oldKubernetes = "1.33.4"

const controllersVariable = "GCE_CLOUD_CONTROLLER_MANAGER"

// build leaves a program alone if it is up to date.
func build(dir, output string) error {
	command := exec.Command("go", "build", "-o", output, ".")
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if text, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", dir, err, text)
	}
	return nil
}

var startHost = sync.OnceValues(func() (*vms.Host, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return vms.Start([]string{self, "internal", "machine-init"}, os.Getenv(controllersVariable))
})

// emptyProject returns the one simulator. Tests take turns, and each must leave it empty.
func emptyProject(t *testing.T) *vms.Host {
	host, err := startHost()
	must(t, err)
	host.SetRoles(gcesim.Machines, "roles/editor")
	wantEmpty := func() {
		if left := host.Inventory(); len(left) > 0 {
			t.Fatalf("the project holds %q", left)
		}
	}
	wantEmpty()
	t.Cleanup(wantEmpty)
	return host
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
