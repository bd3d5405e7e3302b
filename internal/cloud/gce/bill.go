package gce

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

// bill leaves out what the cluster's own controllers make later, and traffic.
func bill(spec config.Spec) (charges []cloud.Charge) {
	l := newLayout(cloud.Plan{Spec: spec}, "")
	kinds := []string{"VM", "accelerator", "disk", "address", "load balancer", "NAT", "bucket"}
	add := func(kind, name string, count int) {
		if at := slices.IndexFunc(charges, func(c cloud.Charge) bool { return c.Kind == kind && c.Type == name }); at >= 0 {
			charges[at].Count += count
		} else if count > 0 {
			charges = append(charges, cloud.Charge{Kind: kind, Type: name, Count: count})
		}
	}
	addDisks := func(name string, size int64, count int) { add("disk", fmt.Sprintf("%s, %d GB", name, size), count) }

	// A single master has the static address itself.
	add("address", "external, static", 1)
	ephemeral := 0
	add("load balancer", "internal, one forwarding rule", 1)
	if spec.Masters.Count > 1 {
		ephemeral = spec.Masters.Count
		add("load balancer", "external, one forwarding rule", 1)
	}
	for _, pool := range spec.AllPools() {
		settings, name := l.settings(pool), pool.MachineType
		if settings.Preemptible {
			name += ", preemptible"
		}
		add("VM", name, pool.Count)
		for _, card := range slices.Sorted(maps.Keys(settings.Accelerators)) {
			add("accelerator", card, pool.Count*int(settings.Accelerators[card]))
		}
		addDisks(l.bootDiskType(pool), settings.DiskGB, pool.Count)
		addDisks("local-ssd", localSSDGB, pool.Count*settings.LocalSSDs)
		if pool.Name != config.MasterPool && l.hasExternalAddresses(pool) {
			ephemeral += pool.Count
		}
	}
	addDisks(spec.GCE.MasterDataDiskType, spec.GCE.MasterDataDiskGB, spec.Masters.Count)
	add("address", "external, ephemeral", ephemeral)
	if spec.GCE.Private {
		add("NAT", "gateway and its addresses, unless the network has one", 1)
	}
	add("bucket", "standard storage, for the programs", 1)
	slices.SortStableFunc(charges, func(a, b cloud.Charge) int {
		return cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind))
	})
	return charges
}
