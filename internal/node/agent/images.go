//go:build linux

package agent

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// syncImages brings this machine's images to those of the first master that answers.
func (a *agent) syncImages(ctx context.Context) error {
	return a.askMasters(ctx, a.store.get().Secrets.Certificates[agentAPICertificate], a.syncImagesFrom)
}

func (a *agent) syncImagesFrom(ctx context.Context, master *agentapi.Client) error {
	a.images.changing.Lock()
	defer a.images.changing.Unlock()
	config := a.store.get().Config
	listCtx, cancel := a.masterLimit.Attempt(ctx, masterPatience)
	wanted, err := master.Images(listCtx)
	cancel()
	if err != nil {
		return err
	}
	return a.images.follow(ctx, containerdImages{a.machine}, wanted, master, config.IsMaster())
}

// copyImages fetches the loaded images. Masters answer once their API server does, so this also spares a
// rebooted worker's kubelet its back-off; but a worker must come up even if no master does.
func (r *round) copyImages(ctx context.Context) error {
	deadline := time.Now().Add(masterPatience)
	for ctx.Err() == nil {
		err := r.syncImages(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			log.Printf("going on without the loaded images for now: %v", err)
			go func() { _ = retry(ctx, masterPatience, logError, func() error { return r.syncImages(ctx) }) }()
			return nil
		}
		sleep(ctx, joinInterval)
	}
	return ctx.Err()
}

var errLacksImages = errors.New("it has not copied the loaded images itself")

// inheritImages gives a master that joined the loaded images. It does not go on without them, since it may come to
// be the only master. They are gone if no other has them, as after the restore of a cluster that lost every master.
func (r *round) inheritImages(ctx context.Context) error {
	data := r.store.get()
	if !data.LacksImages {
		return nil
	}
	err := retry(ctx, joinInterval, r.because("", "copying the loaded images"), func() error {
		lacking := 0
		err := r.askMasters(ctx, data.Secrets.Certificates[agentAPICertificate], func(ctx context.Context, master *agentapi.Client) error {
			err := r.syncImagesFrom(ctx, master)
			if err != nil && err.Error() == errLacksImages.Error() {
				lacking++
			}
			return err
		})
		if lacking == len(r.config.Cloud.Masters)-1 {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.LacksImages = false })
}
