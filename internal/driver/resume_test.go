package driver

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

// killedAtStep returns a context that ends as the step begins.
func killedAtStep(ctx context.Context, step string) context.Context {
	ctx, kill := context.WithCancelCause(ctx)
	return progress.WithListener(ctx, func(event progress.Event) {
		if event.Kind == progress.Started && event.Step == step {
			kill(errKilled)
		}
	})
}

func TestScalingSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	for from, want := range map[int][]string{1: {"a-minion-1", "a-minion-2"}, 2: {"a-minion-1"}} {
		prepare := func(r *rig) {
			r.up(workers(from))
			last := r.machines(config.DefaultPool)[from-1]
			r.look(func(c *fake.Cluster) { c.Objects.Pods = map[string]string{"web": last} })
		}
		scale := func(r *rig, ctx context.Context) error { return r.tryUp(ctx, workers(len(want))) }
		killEverywhere(t, onHost, prepare, scale, func(r *rig) {
			r.must(scale(r, r.ctx()))
			r.equal("the workers", r.machines(config.DefaultPool), want)
			r.look(func(c *fake.Cluster) {
				r.equal("the workers' Nodes", slices.Sorted(maps.Keys(c.Objects.Nodes))[1:], want)
				r.equal("the pod's machine", c.Objects.Pods["web"], "a-minion-1")
			})
		})
	}
}
