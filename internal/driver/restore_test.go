package driver

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

func (r *rig) writeData(value string) {
	r.look(func(c *fake.Cluster) { c.Objects.Data = map[string]string{"key": value} })
}

func (r *rig) dataOf(name string) (value string) {
	r.lookAt(name, func(c *fake.Cluster) { value = c.Objects.Data["key"] })
	return value
}

func TestRestoreSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	restore := func(r *rig, ctx context.Context) error {
		return r.cluster().Restore(ctx, filepath.Join(r.dir, "backup"))
	}
	prepare := func(r *rig) {
		r.up(workers(1))
		r.writeData("backed up")
		r.must(r.cluster().Backup(r.ctx(), filepath.Join(r.dir, "backup")))
		r.writeData("later")
	}
	for _, provider := range []string{onHost, inProject} {
		killEverywhere(t, provider, prepare, restore, func(r *rig) {
			// Whether it was decided or not, no later boot changes the outcome.
			r.must(r.cluster().Start(r.ctx()))
			r.writeData("after the kill")
			r.must(r.cluster().Stop(r.ctx()))
			r.must(r.cluster().Start(r.ctx()))
			r.equal("the data after a reboot", r.dataOf(clusterName), "after the kill")
			r.must(restore(r, r.ctx()))
			r.equal("the restored data", r.dataOf(clusterName), "backed up")
		})
	}
}

func TestSnapshotsAndClonesSurviveAKillAnywhere(t *testing.T) {
	t.Parallel()
	prepare := func(r *rig) {
		r.up(workers(1), func(s *config.Spec) { s.Local.APIPort = 6443 })
		r.writeData("copied")
	}
	both := func(r *rig, ctx context.Context) error {
		if list, err := r.Snapshots(ctx); err != nil || len(list) == 0 || list[0].Cluster == "" {
			if err := r.cluster().Snapshot(ctx, "base"); err != nil {
				return err
			}
		}
		return r.named("b", "").UpFrom(ctx, "base", r.edit("b"))
	}
	killEverywhere(t, onHost, prepare, both, func(r *rig) {
		r.must(both(r, r.ctx()))
		r.writeData("only in the original")
		r.equal("the clone's data", r.dataOf("b"), "copied")
		spec, err := r.named("b", "").Settings(r.ctx())
		r.must(err)
		r.equal("the clone's prefix and port", []any{spec.Prefix, spec.Local.APIPort}, []any{clusterName, 0})
		found, err := r.DeleteSnapshot(r.ctx(), "base", 0)
		r.must(err)
		r.equal("the snapshot was there", found, true)
	})
}
