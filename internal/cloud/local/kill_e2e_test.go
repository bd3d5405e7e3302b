//go:build e2e && linux

package local

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
)

var kills = flag.Int("kills", 8, "how many drivers TestKilledDriver kills")

type driverInput struct {
	Plan     cloud.Plan
	Metadata map[string][]byte
}

// standInDriver goes through a cluster's life until it is killed.
func standInDriver(dir, inputFile string) error {
	var input driverInput
	err := files.ReadJSON(inputFile, &input)
	ctx, p := context.Background(), New(Options{Dir: dir, Isolated: new(true)})
	for err == nil {
		_, err = p.Prepare(ctx, input.Plan)
		err = errors.Join(err, p.Ensure(ctx, input.Plan, input.Metadata), p.Fault(ctx, worker1, cloud.Pause), p.Remove(ctx, worker2))
		if err == nil {
			_, err = p.Destroy(ctx)
		}
	}
	return err
}

func TestKilledDriver(t *testing.T) {
	c, inputFile := newTestCluster(t), filepath.Join(t.TempDir(), "input.json")
	must(t, files.WriteJSON(inputFile, driverInput{c.plan, c.metadata()}))
	start := time.Now()
	c.up()
	life, random := 2*time.Since(start), rand.New(rand.NewPCG(1, 2))
	for round := range *kills {
		_, err := c.Destroy(t.Context())
		must(t, err)
		c.expectNothingLeft()
		driver := exec.Command(c.plan.Programs[0].Path, "internal", "driver", string(c.dir), inputFile)
		var output bytes.Buffer
		driver.Stderr = &output
		must(t, driver.Start())
		time.Sleep(time.Duration(random.Float64() * float64(life)))
		must(t, driver.Process.Kill())
		if _ = driver.Wait(); output.Len() > 0 {
			t.Fatalf("the driver failed: %s", &output)
		}
		var supervisor machine.Holder
		if round%4 >= 2 && files.ReadJSON(c.dir.supervisorFile(), &supervisor) == nil {
			must(t, supervisor.Signal(unix.SIGKILL))
		}
		if round%2 == 0 {
			c.up()
			c.eventually(master, c.endpoint)
			c.expect(worker2, "cat /etc/hostname", worker2)
		}
	}
}

func (c *testCluster) expectNothingLeft() {
	c.t.Helper()
	group, err := machine.FindGroup(string(c.dir))
	must(c.t, err)
	if _, err := os.Stat(string(c.dir)); err == nil || group.Exists() {
		c.t.Fatal("the folder or a cgroup remains")
	}
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if command, _ := os.ReadFile(path); bytes.Contains(command, []byte(c.dir)) {
			c.t.Fatalf("%q still runs", command)
		}
	}
}
