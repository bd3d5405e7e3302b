package gce

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/gceseries"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
	templates "github.com/kube-up/kube-up/templates/gce"
)

const (
	dataDevice = "master-pd"
	natName    = "external-nat"
)

func (l *layout) settings(pool config.Pool) config.GCEMachine {
	if pool.Name == config.MasterPool {
		return l.spec.GCE.Master
	}
	return l.spec.GCE.Node
}

// properties describes a pool's VMs as a template does, with bare names for the types.
func (l *layout) properties(pool config.Pool, nodeConfig []byte) *compute.InstanceProperties {
	settings := l.settings(pool)
	tag := workerTag(l.prefix)
	if pool.Name == config.MasterPool {
		tag = masterTag(l.prefix)
	}
	tags := slices.Concat([]string{tag, commonTag}, settings.Tags)
	slices.Sort(tags)
	vm := &compute.InstanceProperties{
		Description:       l.mark().String(),
		Labels:            l.labels(pool.Name),
		MachineType:       pool.MachineType,
		MinCpuPlatform:    settings.MinCPUPlatform,
		CanIpForward:      !l.spec.Network.IPAliases,
		Tags:              &compute.Tags{Items: slices.Compact(tags)},
		Metadata:          &compute.Metadata{Items: metadataItems(l.metadata(pool, nodeConfig))},
		Disks:             l.disks(pool),
		NetworkInterfaces: []*compute.NetworkInterface{l.networkInterface(pool)},
		ServiceAccounts:   []*compute.ServiceAccount{{Email: settings.ServiceAccount, Scopes: l.scopes(pool)}},
		Scheduling:        &compute.Scheduling{Preemptible: settings.Preemptible, AutomaticRestart: new(!settings.Preemptible)},
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Accelerators)) {
		vm.GuestAccelerators = append(vm.GuestAccelerators,
			&compute.AcceleratorConfig{AcceleratorType: name, AcceleratorCount: settings.Accelerators[name]})
	}
	if settings.Preemptible || len(vm.GuestAccelerators) > 0 {
		vm.Scheduling.OnHostMaintenance = "TERMINATE"
	}
	return vm
}

// image returns the link of the pool's boot image, or of its family.
func (l *layout) image(pool config.Pool) string {
	settings := l.settings(pool)
	return path.Join("projects", settings.ImageProject, "global/images", cmp.Or(settings.Image, "family/"+settings.ImageFamily))
}

// bootDiskType lets a further pool of another series have its own default, since all pools share one setting.
func (l *layout) bootDiskType(pool config.Pool) string {
	given, series := l.settings(pool).DiskType, gceseries.Of(pool.MachineType)
	isDefault := pool.Name != config.MasterPool && given == gceseries.Of(l.spec.Nodes.MachineType).BootDisk()
	if isDefault && !series.Suits(given) {
		return series.BootDisk()
	}
	return given
}

func (l *layout) disks(pool config.Pool) []*compute.AttachedDisk {
	settings := l.settings(pool)
	all := []*compute.AttachedDisk{{Boot: true, AutoDelete: true, InitializeParams: &compute.AttachedDiskInitializeParams{
		SourceImage: l.image(pool), DiskType: l.bootDiskType(pool), DiskSizeGb: settings.DiskGB, Labels: l.labels(pool.Name),
	}}}
	for range settings.LocalSSDs {
		all = append(all, &compute.AttachedDisk{
			Type: "SCRATCH", Interface: "NVME", AutoDelete: true,
			InitializeParams: &compute.AttachedDiskInitializeParams{DiskType: "local-ssd"},
		})
	}
	return all
}

func natConfig(address string) *compute.AccessConfig {
	return &compute.AccessConfig{Name: natName, Type: "ONE_TO_ONE_NAT", NatIP: address}
}

func (l *layout) hasExternalAddresses(pool config.Pool) bool {
	return pool.Name == config.MasterPool || !l.spec.GCE.Private
}

func (l *layout) networkInterface(pool config.Pool) *compute.NetworkInterface {
	nic := &compute.NetworkInterface{Network: l.network.link(), Subnetwork: l.subnet.link()}
	if l.hasExternalAddresses(pool) {
		nic.AccessConfigs = []*compute.AccessConfig{natConfig("")}
	}
	if l.spec.Network.IPAliases {
		nic.AliasIpRanges = []*compute.AliasIpRange{{
			SubnetworkRangeName: l.aliasRange, IpCidrRange: fmt.Sprintf("/%d", l.spec.Network.NodeMaskSize),
		}}
	}
	return nic
}

// scopes expands gcloud's aliases, and adds what the machine cannot work without.
func (l *layout) scopes(pool config.Pool) []string {
	aliases := map[string][]string{
		"default":          {"devstorage.read_only", "logging.write", "monitoring.write", "pubsub", "service.management.readonly", "servicecontrol", "trace.append"},
		"gke-default":      {"devstorage.read_only", "logging.write", "monitoring", "service.management.readonly", "servicecontrol", "trace.append"},
		"compute-ro":       {"compute.readonly"},
		"compute-rw":       {"compute"},
		"storage-ro":       {"devstorage.read_only"},
		"storage-rw":       {"devstorage.read_write"},
		"storage-full":     {"devstorage.full_control"},
		"logging-write":    {"logging.write"},
		"monitoring-read":  {"monitoring.read"},
		"monitoring-write": {"monitoring.write"},
		"service-control":  {"servicecontrol"},
		"sql-admin":        {"sqlservice.admin"},
		"trace":            {"trace.append"},
		"userinfo-email":   {"userinfo.email"},
	}
	given := append([]string{"storage-ro"}, l.settings(pool).Scopes...)
	if pool.Name == config.MasterPool {
		given = append(given, "compute-rw")
	}
	var scopes []string
	for _, scope := range given {
		names, ok := aliases[scope]
		if !ok {
			names = []string{scope}
		}
		for _, name := range names {
			if !strings.Contains(name, "://") {
				name = scopePrefix + name
			}
			scopes = append(scopes, name)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// addMetadataFiles moves the values of MetadataFiles into Metadata.
func (l *layout) addMetadataFiles(contents map[string][]byte) error {
	for _, settings := range []*config.GCEMachine{&l.spec.GCE.Master, &l.spec.GCE.Node} {
		values := map[string]string{}
		maps.Copy(values, settings.Metadata)
		for key, file := range settings.MetadataFiles {
			data, given := contents[file]
			if !given {
				return fmt.Errorf("extra metadata %s (NODE_EXTRA_METADATA, MASTER_EXTRA_METADATA): the plan lacks the content of %s", key, file)
			}
			values[key] = string(data)
		}
		settings.Metadata = values
	}
	return nil
}

// metadata returns a pool's instance attributes. templates/gce/startup.sh reads those that begin with kube-up.
func (l *layout) metadata(pool config.Pool, nodeConfig []byte) map[string]string {
	values := map[string]string{
		"cluster-name":        l.spec.GCE.ClusterName,
		"cluster-location":    l.zone(l.spec.Masters),
		"cos-update-strategy": "update_disabled",
		"gci-update-strategy": "update_disabled",
	}
	maps.Copy(values, l.settings(pool).Metadata)
	if script, ok := values["startup-script"]; ok {
		values["kube-up-user-startup-script"] = script
	}
	values["startup-script"] = templates.StartupScript
	values["enable-guest-attributes"] = "TRUE"
	values["kube-up-unit"] = templates.Unit
	values[nodeconfig.MetadataKey] = string(nodeConfig)
	for _, program := range l.programs {
		if program.Name == nodeconfig.Self {
			values["kube-up-agent-sha256"] = program.SHA256
			values["kube-up-agent-url"] = l.programsURL() + "/" + program.SHA256
		}
	}
	if pool.Name == config.MasterPool {
		values["kube-up-data-disk"] = dataDevice
	}
	if l.spec.Network.IPAliases {
		values["kube-up-ip-aliases"] = "true"
	}
	return values
}

func metadataItems(values map[string]string) []*compute.MetadataItems {
	var items []*compute.MetadataItems
	for _, key := range slices.Sorted(maps.Keys(values)) {
		items = append(items, &compute.MetadataItems{Key: key, Value: new(values[key])})
	}
	return items
}
