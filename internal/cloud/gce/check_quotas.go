package gce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/gceseries"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

const localSSDGB = 375

// meter is one quota, in a region or in all.
type meter struct{ region, metric string }

// demand is what a plan would add to each quota's usage.
type demand map[meter]float64

func (d *diagnosis) checkQuotas(ctx context.Context, absent []wanted) (found findings) {
	const name = "quotas"
	quotas, err := d.readQuotas(ctx)
	if isUnknown(err) {
		// The check of the zone tells.
		return nil
	} else if err != nil {
		return d.unanswered(name, err)
	}
	needs, err := d.demand(ctx, absent, quotas)
	if err != nil {
		return d.unanswered(name, err)
	}
	var unreported []string
	for _, m := range slices.SortedFunc(maps.Keys(needs), func(a, b meter) int { return strings.Compare(a.region+a.metric, b.region+b.metric) }) {
		switch quota := quotas[m]; {
		case needs[m] == 0:
		case quota == nil && m.region != global:
			unreported = append(unreported, m.metric)
		// A negative limit is none.
		case quota != nil && quota.Limit >= 0 && quota.Usage+needs[m] > quota.Limit:
			found = append(found, failed(name, fmt.Sprintf("%s (%s): the cluster needs %.0f, and %.0f of %.0f are free", m.metric, m.region, needs[m], max(quota.Limit-quota.Usage, 0), quota.Limit),
				"choose fewer or smaller machines, or ask for more: "+m.request(d.project, quota.Usage+needs[m]))...)
		}
	}
	switch {
	case found != nil:
		return found
	case unreported != nil:
		return passed(name, "those that Compute Engine reports have room; it does not report %s", strings.Join(unreported, ", "))
	}
	return passed(name, "they have room for the cluster")
}

func (m meter) request(project string, value float64) string {
	id := strings.ReplaceAll(m.metric, "_", "-") + "-per-project"
	if m.region != global {
		id += "-region --dimensions=region=" + m.region
	}
	return fmt.Sprintf("gcloud beta quotas preferences create --project=%s --service=compute.googleapis.com --quota-id=%s --preferred-value=%.0f --email=YOURS", project, id, value)
}

func (d *diagnosis) readQuotas(ctx context.Context) (map[meter]*compute.Quota, error) {
	project, err := read(ctx, d.client, d.compute.Projects.Get(d.project).Fields("quotas").Context(ctx).Do)
	if err != nil {
		return nil, err
	}
	byRegion := map[string][]*compute.Quota{global: project.Quotas}
	for _, pool := range d.layout.spec.AllPools() {
		if name := regionOf(d.zone(pool)); byRegion[name] == nil {
			region, err := read(ctx, d.client, d.compute.Regions.Get(d.project, name).Context(ctx).Do)
			if err != nil {
				return nil, err
			}
			byRegion[name] = region.Quotas
		}
	}
	all := map[meter]*compute.Quota{}
	for region, quotas := range byRegion {
		for _, quota := range quotas {
			all[meter{region, quota.Metric}] = quota
		}
	}
	return all, nil
}

// demand counts what does not exist yet, and the machines that would be started.
func (d *diagnosis) demand(ctx context.Context, absent []wanted, quotas map[meter]*compute.Quota) (needs demand, err error) {
	needs = demand{}
	for _, w := range absent {
		d.demandResource(needs, w)
	}
	var machines []cloud.Machine
	if d.id != "" {
		if machines, err = d.Machines(ctx); err != nil {
			return nil, err
		}
	}
	for _, pool := range d.layout.spec.AllPools() {
		made, started := pool.Count, pool.Count
		for _, machine := range machines {
			if machine.Pool != pool.Name {
				continue
			}
			if made--; machine.State == cloud.Running || machine.State == cloud.Starting {
				started--
			}
		}
		size, err := read(ctx, d.client, d.compute.MachineTypes.Get(d.project, d.zone(pool), pool.MachineType).Context(ctx).Do)
		if err != nil && !isUnknown(err) {
			return nil, err
		}
		// The fractions of shared cores are not told.
		var cpus int64
		if err == nil && !size.IsSharedCpu {
			cpus = size.GuestCpus
		}
		d.demandMade(needs, pool, float64(max(made, 0)))
		d.demandStarted(needs, pool, float64(max(started, 0)), float64(cpus), quotas)
	}
	return needs, nil
}

func (l *layout) demandResource(needs demand, w wanted) {
	if w.project != l.project {
		return
	}
	switch body := w.body.(type) {
	case *compute.Disk:
		needs[meter{l.region, diskMetric(l.spec.GCE.MasterDataDiskType)}] += float64(body.SizeGb)
	case *compute.Address:
		if body.Subnetwork == "" {
			needs[meter{l.region, "STATIC_ADDRESSES"}]++
		} else {
			needs[meter{l.region, "INTERNAL_ADDRESSES"}]++
		}
	case *compute.ForwardingRule:
		if body.Subnetwork == "" {
			needs[meter{l.region, "IN_USE_ADDRESSES"}]++
		}
	case *compute.InstanceGroup:
		needs[meter{regionOf(w.place()), "INSTANCE_GROUPS"}]++
	case *compute.InstanceGroupManager:
		needs[meter{regionOf(w.place()), "INSTANCE_GROUPS"}]++
		needs[meter{regionOf(w.place()), "INSTANCE_GROUP_MANAGERS"}]++
	case *compute.InstanceTemplate:
		needs[meter{global, "INSTANCE_TEMPLATES"}]++
	case *compute.HealthCheck:
		if !w.regional() {
			needs[meter{global, "HEALTH_CHECKS"}]++
		}
	case *compute.Network, *compute.Subnetwork, *compute.Firewall, *compute.Router:
		needs[meter{global, strings.ToUpper(string(w.kind))}]++
	}
}

func (l *layout) demandMade(needs demand, pool config.Pool, count float64) {
	region := regionOf(l.zone(pool))
	needs[meter{region, "INSTANCES"}] += count
	needs[meter{region, diskMetric(l.bootDiskType(pool))}] += count * float64(l.settings(pool).DiskGB)
	if !l.spec.Network.IPAliases && l.network.project == l.project {
		needs[meter{global, "ROUTES"}] += count
	}
}

func (l *layout) demandStarted(needs demand, pool config.Pool, count, cpus float64, quotas map[meter]*compute.Quota) {
	region, settings := regionOf(l.zone(pool)), l.settings(pool)
	// Preemptible machines count in the usual quotas until the region has one of their own.
	add := func(metric, preemptible string, each float64) {
		if own := quotas[meter{region, preemptible}]; settings.Preemptible && own != nil && own.Limit > 0 {
			metric = preemptible
		}
		needs[meter{region, metric}] += count * each
	}
	add(cpuMetric(pool.MachineType), "PREEMPTIBLE_CPUS", cpus)
	add("LOCAL_SSD_TOTAL_GB", "PREEMPTIBLE_LOCAL_SSD_GB", float64(settings.LocalSSDs*localSSDGB))
	needs[meter{global, "CPUS_ALL_REGIONS"}] += count * cpus
	for name, cards := range settings.Accelerators {
		metric := strings.ToUpper(strings.NewReplacer("tesla-", "", "-", "_").Replace(name)) + "_GPUS"
		add(metric, "PREEMPTIBLE_"+metric, float64(cards))
		needs[meter{global, "GPUS_ALL_REGIONS"}] += count * float64(cards)
	}
	if l.hasExternalAddresses(pool) {
		needs[meter{region, "IN_USE_ADDRESSES"}] += count
	}
}

func cpuMetric(machineType string) string {
	if series := gceseries.Of(machineType).Name; !slices.Contains([]string{"e2", "n1", "f1", "g1"}, series) {
		return strings.ToUpper(series) + "_CPUS"
	}
	return "CPUS"
}

func diskMetric(diskType string) string {
	switch diskType {
	case "pd-standard":
		return "DISKS_TOTAL_GB"
	case "pd-balanced", "pd-ssd", "pd-extreme":
		return "SSD_TOTAL_GB"
	case gceseries.Hyperdisk:
		return "HDB_TOTAL_GB"
	}
	return diskType
}
