//go:build linux

package agent

import (
	"context"
	"errors"
	"log"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-up/kube-up/internal/render"
)

// unitDir exists where templates/gce/startup.sh has given the daemons systemd units. It is a variable for the tests.
var unitDir = "/run/kube-up/daemons"

const unitPollInterval = 250 * time.Millisecond

var errUnitStopped = errors.New("its unit was stopped")

// unit is the path of a daemon's two files there, less the extension. To stop the daemon, its unit makes NAME.stop and
// waits for the lock on NAME.lock, which the agent holds while the daemon runs.
type unit string

// runAsUnitAllows is runDaemon, with a pause for as long as the unit is stopped. That counts as no exit.
func (d *daemon) runAsUnitAllows(ctx context.Context, program render.Daemon) error {
	if !exists(unitDir) {
		return runDaemon(ctx, program)
	}
	for u := unit(filepath.Join(unitDir, program.Name)); ctx.Err() == nil; d.noteStart() {
		if err := u.run(ctx, program); !errors.Is(err, errUnitStopped) {
			return err
		}
		log.Printf("%s is stopped until systemctl starts it", program.Name)
		u.await(ctx, false)
	}
	return ctx.Err()
}

func (u unit) run(ctx context.Context, program render.Daemon) error {
	lock := flock.New(string(u) + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	if u.stopped() {
		return errUnitStopped
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		u.await(ctx, true)
		cancel(errUnitStopped)
	}()
	err := runDaemon(ctx, program)
	return errors.Join(err, context.Cause(ctx))
}

func (u unit) stopped() bool { return exists(string(u) + ".stop") }

func (u unit) await(ctx context.Context, stopped bool) {
	for ctx.Err() == nil && u.stopped() != stopped {
		sleep(ctx, unitPollInterval)
	}
}
