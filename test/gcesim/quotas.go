package gcesim

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
)

const (
	globalScope = "global"
	ampleQuota  = 1e6
)

// The quotas that the project and its regions report. Those of newer machine series are in neither list.
var (
	projectMetrics = strings.Fields("CPUS_ALL_REGIONS GPUS_ALL_REGIONS NETWORKS SUBNETWORKS FIREWALLS ROUTES ROUTERS HEALTH_CHECKS INSTANCE_TEMPLATES")
	regionMetrics  = strings.Fields(`CPUS N2_CPUS N2D_CPUS C3_CPUS T2A_CPUS PREEMPTIBLE_CPUS NVIDIA_T4_GPUS INSTANCES INSTANCE_GROUPS INSTANCE_GROUP_MANAGERS
		DISKS_TOTAL_GB SSD_TOTAL_GB HDB_TOTAL_GB LOCAL_SSD_TOTAL_GB IN_USE_ADDRESSES STATIC_ADDRESSES INTERNAL_ADDRESSES`)
	diskMetrics = map[string]string{"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB", "hyperdisk-balanced": "HDB_TOTAL_GB"}
)

func (s *Simulator) quotas(scope string) (quotas []*compute.Quota) {
	metrics, used := regionMetrics, s.usage(scope)
	if scope == globalScope {
		metrics = projectMetrics
	}
	for _, metric := range metrics {
		limit, limited := s.limits.Quotas[metric]
		if !limited && metric != "PREEMPTIBLE_CPUS" {
			limit = ampleQuota
		}
		quotas = append(quotas, &compute.Quota{Metric: metric, Limit: limit, Usage: used[metric]})
	}
	return quotas
}

// usage adds up what a region's resources take, or all resources.
func (s *Simulator) usage(scope string) map[string]float64 {
	used := map[string]float64{}
	for _, e := range s.entries {
		if e.ready && (scope == globalScope || regionOf(e.scope()) == scope) {
			s.charge(e, used)
		}
	}
	return used
}

func (s *Simulator) charge(e *entry, used map[string]float64) {
	switch v := e.value.(type) {
	case *compute.Instance:
		s.chargeInstance(v, used)
	case *compute.Disk:
		used[diskMetrics[path.Base(v.Type)]] += float64(v.SizeGb)
	case *compute.Address:
		used[map[bool]string{true: "INTERNAL_ADDRESSES", false: "STATIC_ADDRESSES"}[v.Subnetwork != ""]]++
	case *compute.ForwardingRule:
		if v.Subnetwork == "" {
			used["IN_USE_ADDRESSES"]++
		}
	default:
		used[shout(e.collection())]++
	}
}

func (s *Simulator) chargeInstance(v *compute.Instance, used map[string]float64) {
	if used["INSTANCES"]++; v.Status == terminated {
		return
	}
	metric := strings.ToUpper(seriesOf(v.MachineType)) + "_CPUS"
	switch {
	case cmp.Or(v.Scheduling, &compute.Scheduling{}).Preemptible && s.limits.Quotas["PREEMPTIBLE_CPUS"] > 0:
		metric = "PREEMPTIBLE_CPUS"
	case slices.Contains([]string{"e2", "n1", "custom"}, seriesOf(v.MachineType)):
		metric = "CPUS"
	}
	used[metric] += float64(cpusOf(v.MachineType))
	used["CPUS_ALL_REGIONS"] += float64(cpusOf(v.MachineType))
	used["IN_USE_ADDRESSES"] += float64(len(v.NetworkInterfaces[0].AccessConfigs))
	for _, accelerator := range v.GuestAccelerators {
		used["NVIDIA_T4_GPUS"] += float64(accelerator.AcceleratorCount)
		used["GPUS_ALL_REGIONS"] += float64(accelerator.AcceleratorCount)
	}
	for _, disk := range v.Disks {
		if disk.Type == "SCRATCH" {
			used["LOCAL_SSD_TOTAL_GB"] += 375
		} else if fresh := disk.InitializeParams; fresh != nil {
			used[diskMetrics[fresh.DiskType[strings.LastIndex(fresh.DiskType, "/")+1:]]] += float64(fresh.DiskSizeGb)
		}
	}
}

// checkQuotas fails if a resource that is not ready yet would exceed one.
func (s *Simulator) checkQuotas(e *entry) *refusal {
	for _, metric := range slices.Sorted(maps.Keys(s.limits.Quotas)) {
		scope, needed := regionOf(e.scope()), map[string]float64{}
		if slices.Contains(projectMetrics, metric) {
			scope = globalScope
		}
		if s.charge(e, needed); needed[metric] > 0 && s.usage(scope)[metric]+needed[metric] > s.limits.Quotas[metric] {
			return refuse(http.StatusForbidden, "quotaExceeded", "Quota '%s' exceeded.  Limit: %.1f in %s.", metric, s.limits.Quotas[metric], scope)
		}
	}
	return nil
}
