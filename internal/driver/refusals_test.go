package driver

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestFixedSettingsAreRefusedWithAllBesideThem(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up(workers(1))
		for _, c := range []struct {
			change func(*config.Spec)
			want   []string
		}{
			{func(s *config.Spec) { s.Network.DNSDomain, s.Etcd.Events = "other.test", true }, []string{"network.dnsDomain", "etcd.events", "cannot change"}},
			{func(s *config.Spec) { s.Network.ServiceRange, s.Network.DNSAddress = "10.1.0.0/16", "" }, []string{"network.serviceRange"}},
			{func(s *config.Spec) { s.Kubernetes = "1.32.0" }, []string{"kubernetes", "kube-up upgrade"}},
		} {
			r.refuses(func() error { return r.tryUp(r.ctx(), c.change, workers(3)) }, c.want...)
			r.refuses(func() error {
				_, err := r.cluster().Changes(r.ctx(), r.edit(clusterName, c.change))
				return err
			}, c.want...)
		}
		changes, err := r.cluster().Changes(r.ctx(), r.edit(clusterName))
		r.must(err)
		r.equal("the changes that are left to make", len(changes), 0)
	})
}

func TestABrokenManifestIsRefusedByItsLine(t *testing.T) {
	onBoth(t, func(r *rig) {
		path := r.write("addons/twice.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nmetadata: {name: b}\n")
		up := func() error {
			return r.tryUp(r.ctx(), func(s *config.Spec) { s.Addons.Dirs = []string{filepath.Dir(path)} })
		}
		r.refuses(up, path+":4")
		r.up(workers(1))
		r.refuses(up, path+":4")
	})
}

func TestMachinesAndFaultsAreRefusedByName(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up(workers(1))
		fault := func(machine string, fault cloud.Fault) func() error {
			return func() error { return r.cluster().Fault(r.ctx(), machine, fault) }
		}
		r.refuses(fault("a-minion-1", "melt"), "melt", "power-off")
		r.refuses(fault("a-master-1", Delete), "holds the cluster's data")
		r.refuses(fault("nowhere", cloud.Pause), "nowhere", "a-minion-1")
		r.refuses(func() error {
			_, err := r.cluster().Exec(r.ctx(), "nobody", Command{Args: []string{"true"}})
			return err
		}, "nobody", "a-minion-1")
	})
}

func TestASnapshotIsNeitherReplacedNorClonedOnceDeleted(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.up(workers(1))
		snapshot := func() error { return r.cluster().Snapshot(r.ctx(), "base") }
		r.must(snapshot())
		r.refuses(snapshot, "base exists")
		_, err := r.DeleteSnapshot(r.ctx(), "base", 0)
		r.must(err)
		r.refuses(func() error { return r.named("b", "").UpFrom(r.ctx(), "base", r.edit("b")) }, "no snapshot named base")
	})
}

func TestADamagedBackupIsRefused(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up(workers(1))
		path := filepath.Join(r.dir, "whole.backup")
		r.must(r.cluster().Backup(r.ctx(), path))
		whole, err := os.ReadFile(path)
		r.must(err)
		flipped := bytes.Clone(whole)
		flipped[len(whole)*3/4] ^= 1
		for _, content := range [][]byte{flipped, whole[:len(whole)-1], nil} {
			damaged := r.write("damaged.backup", string(content))
			r.refuses(func() error { return r.cluster().Restore(r.ctx(), damaged) }, "damaged.backup is damaged")
		}
	})
}

func TestAnUpgradeGoesNeitherBackNorTooFar(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up(func(s *config.Spec) { s.Kubernetes = "1.33.4" })
		upgrade := func(version string) func() error {
			return func() error { return r.cluster().Upgrade(r.ctx(), version) }
		}
		r.refuses(upgrade("1.35.0"), "one minor version at a time")
		r.refuses(upgrade("1.32.0"), "no downgrade")
		r.fails(r.cluster().Upgrade(killedAtStep(r.ctx(), "Drain a-minion-1"), "1.34.3"), "killed")
		r.refuses(upgrade("1.33.4"), "half done", "kube-up restore", "before-1.34.3.backup")
		r.must(upgrade("1.34.3")())
	})
}
