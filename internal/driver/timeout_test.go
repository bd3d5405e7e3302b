package driver

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/pkg/config"
)

// imageArchive is the least that docker save writes.
func imageArchive(name string) io.Reader {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for file, content := range map[string]string{"manifest.json": `[{"Config":"c.json","RepoTags":["` + name + `"]}]`, "c.json": "{}"} {
		_ = archive.WriteHeader(&tar.Header{Name: file, Size: int64(len(content))})
		_, _ = archive.Write([]byte(content))
	}
	_ = archive.Close()
	return &data
}

func TestTheTimeoutBoundsEveryCommand(t *testing.T) {
	t.Parallel()
	const timeout = 7 * time.Second
	for name, command := range map[string]func(*rig, context.Context, *Cluster) error{
		"up":      func(r *rig, ctx context.Context, _ *Cluster) error { return r.tryUp(ctx, workers(1)) },
		"start":   func(_ *rig, ctx context.Context, c *Cluster) error { return c.Start(ctx) },
		"renew":   func(_ *rig, ctx context.Context, c *Cluster) error { return c.RenewCertificates(ctx) },
		"upgrade": func(_ *rig, ctx context.Context, c *Cluster) error { return c.Upgrade(ctx, "1.35.0") },
		"backup":  func(r *rig, ctx context.Context, c *Cluster) error { return c.Backup(ctx, filepath.Join(r.dir, "b")) },
		"certs":   func(_ *rig, ctx context.Context, c *Cluster) error { _, err := c.Certificates(ctx); return err },
		"validate": func(_ *rig, ctx context.Context, c *Cluster) error {
			_, err := c.Validate(ctx)
			return err
		},
		"exec": func(_ *rig, ctx context.Context, c *Cluster) error {
			_, err := c.Exec(ctx, "a-master-1", Command{Args: []string{"true"}})
			return err
		},
		"load": func(_ *rig, ctx context.Context, c *Cluster) error {
			_, err := c.Load(ctx, imageArchive("app:1"))
			return err
		},
		"load from a pipe that stalls": func(_ *rig, ctx context.Context, c *Cluster) error {
			stalled, writer := io.Pipe()
			_, err := c.Load(ctx, stalled)
			return errors.Join(err, writer.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				r.up()
				r.look(func(c *fake.Cluster) { c.Machine("a-master-1").Hung = true })
				r.options.Timeout = timeout
				began := time.Now()
				r.fails(command(r, r.ctx(), r.cluster()), "timed out after 7s (--timeout allows more)")
				// This is the rig's clock. The failure's last log lines are fetched after the deadline.
				if took := time.Since(began); took < timeout || took > timeout+answerTimeout {
					r.Fatalf("it ended after %s", took)
				}
			})
		})
	}
}

func TestACommandsOperationsShareTheTimeout(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		r.up()
		r.options.Timeout = time.Minute
		began := time.Now()
		r.fails(r.tryUp(slowly(r.ctx(), 5*time.Second), workers(3)), "timed out after 1m0s")
		if took := time.Since(began); took > time.Minute+10*time.Second {
			r.Fatalf("it ended after %s", took)
		}
	})
}

func TestWaitingForTheLockEndsWithTheTimeout(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up()
		impatient := r.Cluster(config.Spec{Name: clusterName}, Options{Timeout: time.Second})
		failures := together(
			func() error { return r.cluster().Start(slowly(r.ctx(), time.Second)) },
			func() error { time.Sleep(time.Millisecond); return impatient.Stop(r.ctx()) },
		)
		r.must(failures[0])
		r.fails(failures[1], "timed out after 1s")

		r.must(r.cluster().Snapshot(r.ctx(), "base"))
		unlock, err := state.Home(r.Providers[0].Home).Snapshot("base").Lock(r.ctx())
		r.must(err)
		defer unlock()
		_, err = r.DeleteSnapshot(r.ctx(), "base", time.Second)
		r.fails(err, "timed out after 1s")
	})
}

func TestASlowHostNeedsOnlyALongerTimeout(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.options.Timeout = time.Hour
		// Each call takes four times as long as the driver at first allows.
		r.must(r.tryUp(slowly(r.ctx(), 2*answerTimeout)))
	})
}
