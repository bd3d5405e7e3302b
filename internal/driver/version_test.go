package driver

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/pkg/config"
)

func runs(name string) func(*config.Spec) { return func(s *config.Spec) { s.Kubernetes = name } }

func minorOf(pin kubeversion.Pin) string { return fmt.Sprintf("1.%d", pin.Minor()) }

func (r *rig) hasSaid(text string) {
	r.Helper()
	if said := r.said(); !strings.Contains(said, text) {
		r.Errorf("want %q in:\n%s", text, said)
	}
}

func TestANameIsResolvedOnce(t *testing.T) {
	newest, second := kubeversion.Pins()[0], kubeversion.Pins()[1]
	onBoth(t, func(r *rig) {
		r.fails(r.tryUp(r.ctx(), runs("1.99")), newest.Version, second.Version)
		if _, err := r.cluster().Settings(r.ctx()); !isNotFound(err) {
			r.Fatalf("an unknown version left a cluster: %v", err)
		}
		r.up(runs(minorOf(second)))
		r.hasSaid("Using Kubernetes " + second.Version + " for " + minorOf(second))
		r.equal("the setting", r.settings().Kubernetes, second.Version)

		offline := r.Resolve
		r.Resolve = func(context.Context, Need) (string, error) { return minorOf(second) + ".99", nil }
		for _, name := range []string{minorOf(second), "stable", "stable-" + minorOf(second), "ci/latest", "default"} {
			r.up(runs(name))
			r.hasSaid("keeps Kubernetes " + second.Version)
			changes, err := r.cluster().Changes(r.ctx(), r.edit(clusterName, runs(name)))
			r.must(err)
			r.equal("the changes for "+name, len(changes), 0)
		}
		r.equal("the versions", r.versions(), []string{second.Version, second.Version, second.Version})
		r.must(r.cluster().Upgrade(r.ctx(), "stable"))
		r.equal("the setting after the marker has moved", r.settings().Kubernetes, minorOf(second)+".99")

		r.Resolve = offline
		r.refuses(func() error { return r.cluster().Upgrade(r.ctx(), minorOf(second)) }, "older than the cluster's")
		r.refuses(func() error { return r.cluster().Upgrade(r.ctx(), "1.99") }, "can be had")
		r.refuses(func() error { return r.tryUp(r.ctx(), runs(minorOf(newest))) }, newest.Version, "kube-up upgrade")
		r.must(r.cluster().Upgrade(r.ctx(), minorOf(newest)))
		r.hasSaid("Using Kubernetes " + newest.Version)
		r.equal("the setting after the upgrade", r.settings().Kubernetes, newest.Version)
	})
}

func TestAHandlesSpecMayNameAVersion(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		spec := config.Default()
		spec.Name, spec.Kubernetes = clusterName, "stable"
		c, newest := r.Cluster(spec, r.options), kubeversion.Pins()[0].Version
		r.must(c.Fetch(r.ctx()))
		r.hasSaid("Using Kubernetes " + newest)
		r.must(c.Up(r.ctx()))
		r.must(c.Up(r.ctx()))
		r.equal("the setting", r.settings().Kubernetes, newest)
	})
}

func TestUpSaysWhenSupportHasEnded(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		pin, _ := kubeversion.PinOf(kubeversion.Baseline())
		last, err := time.Parse(time.DateOnly, pin.EndOfLife)
		r.must(err)
		time.Sleep(time.Until(last.AddDate(0, 0, 1)))
		r.up(runs("default"))
		said := r.said()
		if strings.Count(said, "end of life") != 1 || !strings.Contains(said, "Using Kubernetes "+pin.Version+", the default") ||
			!strings.Contains(said, "--kubernetes "+minorOf(kubeversion.Pins()[0])) {
			r.Errorf("up said:\n%s", said)
		}
		r.up()
		r.hasSaid("kube-up upgrade --kubernetes")
	})
}
