package driver

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestAMasterWithANewKeyKeepsItsVolumes(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upWithData(3)
		r.claim("db", "a-master-2")
		r.change("a-master-2", erased)
		r.fails(r.cluster().Start(r.ctx()), "a-master-2 has a new key", "default/db")
		r.refuses(func() error { return r.tryUp(r.ctx(), masters(1)) }, "default/db")
		r.look(func(c *fake.Cluster) { c.Objects.Claims = nil })
		r.up()
	})
}

func TestAResumedUpgradeMendsTheMastersFirst(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"a master is deleted": func(r *rig) { r.change("a-master-3", deleted) },
		"a master is erased":  func(r *rig) { r.change("a-master-1", erased) },
		"a shrink is killed":  func(r *rig) { r.fails(r.tryUp(killedBefore(r.ctx(), "Remove"), masters(1)), "killed") },
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, onHost, func(r *rig) {
				r.up(atOldVersion, masters(3))
				r.fails(r.cluster().Upgrade(killedBefore(r.ctx(), "a-master-2/v1/apply"), "1.34.3"), "killed")
				meanwhile(r)
				r.must(r.cluster().Upgrade(r.ctx(), "1.34.3"))
				for _, version := range r.versions() {
					r.equal("a machine's version", version, "1.34.3")
				}
			})
		})
	}
}

func TestMastersThatNeverBeganAreNotMade(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.fails(r.tryUp(killedBefore(r.ctx(), "Ensure"), masters(3)), "killed")
		r.fails(r.tryUp(killedBefore(r.ctx(), "/v1/status"), masters(1)), "killed")
		r.equal("the masters", r.machines(config.MasterPool), []string{"a-master-1"})
		r.up()
	})
}

func TestAnUnfinishedClusterOfTheFirstReleaseShrinks(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upWithData(3)
		dir := state.Dir(filepath.Dir(r.statePath()))
		stored, err := dir.Load()
		r.must(err)
		stored.Usable, stored.Voters = false, nil
		data, err := stored.Encode()
		r.must(errors.Join(err, dir.Save(data)))
		r.madeBy(0, 0)
		r.up(masters(1))
		r.equal("the masters", len(r.machines(config.MasterPool)), 1)
	})
}

func TestABrokenClusterOfTheFirstReleaseIsRestoredInTime(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upWithData(7)
		backup := filepath.Join(r.dir, "backup")
		r.must(r.cluster().Backup(r.ctx(), backup))
		r.madeBy(0, 0)
		r.look(func(c *fake.Cluster) {
			for _, m := range c.Pool(config.MasterPool) {
				m.Etcd.Member = -1
			}
		})
		r.must(r.cluster().Restore(r.ctx(), backup))
	})
}
