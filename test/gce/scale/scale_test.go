//go:build extended && linux

package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
	"github.com/kube-up/kube-up/test/gcesim/vms"
	"github.com/kube-up/kube-up/test/harness"
)

// TestMain fetches the programs, and then runs the tests in a network of their own, where the simulator's external
// addresses are this computer's.
func TestMain(m *testing.M) {
	if vms.Isolated() {
		for _, args := range []string{"link set lo up", "route add local " + gcesim.ExternalRange + " dev lo"} {
			if output, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
				log.Fatalf("ip %s: %v: %s", args, err, output)
			}
		}
		os.Exit(m.Run())
	}
	spec := config.Default()
	options, err := components.OptionsFromEnv(components.ForThisHost)
	options.StaticLogRunner = true
	if err = errors.Join(err, spec.Resolve()); err == nil {
		_, err = components.Obtain(context.Background(), options, spec)
	}
	if err == nil {
		err = vms.Isolate("KUBE_UP_CACHE=" + options.CacheDir)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp4", address)
	must(t, err)
	return listener
}

func serve(t *testing.T, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// cost is what one cluster's up and down took.
type cost struct {
	workers, peakMiB int
	gcesim.Traffic
}

func upAndDown(t *testing.T, workers int) (spent cost) {
	agents, home := startAgents(t), t.TempDir()
	project, err := gcesim.New(gcesim.Options{Latency: 2 * time.Second, Guests: agents, Rates: true})
	must(t, err)
	project.SetRoles(gcesim.Machines, "roles/editor")
	startAPI(t, project, agents)
	google, listener := http.NewServeMux(), listen(t, "127.0.0.1:0")
	google.Handle("/", project)
	google.HandleFunc("/computeMetadata/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600, "token_type": "Bearer"}`, gcesim.OwnerToken)
	})
	serve(t, listener, google)

	settings := filepath.Join(home, "config.yaml")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, `{name: many, provider: gce, nodes: {count: %d}, addons: {enabled: {pdcsi-driver: false}},
		network: {ipAliases: true, nodeRange: 10.40.0.0/19, podRange: 10.64.0.0/11},
		gce: {project: %s, private: true, apiEndpoint: "http://%s", storageEndpoint: "http://%[3]s"}}`, workers, gcesim.Project, listener.Addr()), 0o644))
	for _, verb := range []string{"up", "down"} {
		command := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("KUBE_UP_BINARY"), "../../../bin/kube-up"), verb, "--config", settings)
		command.Env = []string{
			"HOME=" + home, "KUBE_UP_HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "kubeconfig"), "GCE_METADATA_HOST=" + listener.Addr().String(),
			"KUBE_UP_ISOLATED=1", "KUBE_UP_SOURCES=conda,go", "KUBE_UP_CACHE=" + os.Getenv("KUBE_UP_CACHE"), harness.PinnedDefault(),
		}
		spent.peakMiB = max(spent.peakMiB, peakMiB(t, command))
	}
	if configured, left := agents.configuredWorkers.Load(), project.Inventory(); configured != int64(workers) || len(left) > 0 {
		t.Errorf("%d workers were configured, and down left %q", configured, left)
	}
	if spent.workers, spent.Traffic = workers, project.TakeTraffic(); spent.Throttled > 0 {
		t.Errorf("%d calls were over a quota: %v", spent.Throttled, spent.Busiest)
	}
	return spent
}

// peakMiB runs a command. The peak that its exit status tells would include this process's memory, from before the exec.
func peakMiB(t *testing.T, command *exec.Cmd) (peak int) {
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	must(t, command.Start())
	done := make(chan error)
	go func() { done <- command.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				t.Fatalf("%s: %v\n%s", command.Args[1], err, &output)
			}
			return peak
		case <-time.After(20 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				kibibytes, _ := strconv.Atoi(strings.Fields(rest)[0])
				peak = max(peak, kibibytes>>10)
			}
		}
	}
}

func (c cost) calls() (total int) {
	for _, count := range c.Calls {
		total += count
	}
	return total
}

func TestLongScale(t *testing.T) {
	var costs []cost
	for _, workers := range []int{50, 500, 5000} {
		if !t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) { costs = append(costs, upAndDown(t, workers)) }) {
			return
		}
	}
	row := func(name string, figure func(cost) int) {
		line := fmt.Sprintf("%-60s", name)
		for _, c := range costs {
			line += fmt.Sprintf("%7d", figure(c))
		}
		t.Log(line)
	}
	largest := costs[len(costs)-1]
	row("workers", func(c cost) int { return c.workers })
	for _, method := range slices.Sorted(maps.Keys(largest.Calls)) {
		row(method, func(c cost) int { return c.Calls[method] })
	}
	for _, quota := range slices.Sorted(maps.Keys(largest.Busiest)) {
		row("busiest minute: "+quota, func(c cost) int { return c.Busiest[quota] })
	}
	row("all calls", cost.calls)
	row("peak MiB", func(c cost) int { return c.peakMiB })
	for i, c := range costs[1:] {
		if smaller, times := costs[i], c.workers/costs[i].workers; c.calls() > times*smaller.calls() || c.peakMiB > times*smaller.peakMiB {
			t.Errorf("from %d to %d workers, calls or memory grow faster than the workers", smaller.workers, c.workers)
		}
	}
	if largest.peakMiB >= 500 {
		t.Errorf("the driver took %d MiB", largest.peakMiB)
	}
}
