package gce

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const dataDiskSuffix = "-pd"

func (l *layout) masters() config.Pool { return l.spec.AllPools()[0] }

// zonalType returns the link of a machine, disk or accelerator type in the masters' zone.
func (l *layout) zonalType(k kind, name string) string {
	if name == "" {
		return ""
	}
	return l.zonal(l.masters(), k, name).link()
}

func (l *layout) dataDisk(master string) wanted {
	settings := l.spec.GCE
	r := l.zonal(l.masters(), disks, master+dataDiskSuffix)
	return wanted{r, &compute.Disk{
		Name: r.name, Description: l.mark().String(), Labels: l.labels(config.MasterPool),
		Type: l.zonalType("diskTypes", settings.MasterDataDiskType), SizeGb: settings.MasterDataDiskGB,
	}, l.mark(), fmt.Sprintf("%d GB %s, for etcd and the keys", settings.MasterDataDiskGB, settings.MasterDataDiskType)}
}

// master describes one master. With no external address, it gets one of the moment.
func (l *layout) master(name, address, external string, nodeConfig []byte) wanted {
	vm := l.properties(l.masters(), nodeConfig)
	for _, disk := range vm.Disks {
		disk.InitializeParams.DiskType = l.zonalType("diskTypes", disk.InitializeParams.DiskType)
	}
	for _, accelerator := range vm.GuestAccelerators {
		accelerator.AcceleratorType = l.zonalType("acceleratorTypes", accelerator.AcceleratorType)
	}
	vm.NetworkInterfaces[0].NetworkIP = address
	vm.NetworkInterfaces[0].AccessConfigs[0].NatIP = external
	return wanted{l.zonal(l.masters(), instances, name), &compute.Instance{
		Name:              name,
		Description:       vm.Description,
		Labels:            vm.Labels,
		MachineType:       l.zonalType("machineTypes", vm.MachineType),
		MinCpuPlatform:    vm.MinCpuPlatform,
		CanIpForward:      vm.CanIpForward,
		Tags:              vm.Tags,
		Metadata:          vm.Metadata,
		Disks:             append(vm.Disks, &compute.AttachedDisk{Source: l.dataDisk(name).link(), DeviceName: dataDevice}),
		NetworkInterfaces: vm.NetworkInterfaces,
		ServiceAccounts:   vm.ServiceAccounts,
		Scheduling:        vm.Scheduling,
		GuestAccelerators: vm.GuestAccelerators,
	}, l.mark(), vm.MachineType + ", " + l.image(l.masters())}
}

func (l *layout) masterGroup() wanted {
	r := l.zonal(l.masters(), instanceGroups, masterTag(l.prefix)+"-group")
	return wanted{r, &compute.InstanceGroup{Name: r.name, Description: l.mark().String()}, l.mark(), "the masters"}
}

func (l *layout) readinessCheck() wanted {
	r := l.regional(healthChecks, masterTag(l.prefix))
	return wanted{r, &compute.HealthCheck{
		Name: r.name, Description: l.mark().String(), Type: "HTTPS",
		HttpsHealthCheck: &compute.HTTPSHealthCheck{Port: nodeconfig.APIServerPort, RequestPath: "/readyz"},
		CheckIntervalSec: 2, TimeoutSec: 2, HealthyThreshold: 1, UnhealthyThreshold: 2,
	}, l.mark(), "HTTPS /readyz"}
}

// balancer returns the backend service and forwarding rule of the internal or the external API endpoint.
func (l *layout) balancer(internal bool, address string) (service, rule wanted) {
	name, ports := masterTag(l.prefix), []string{strconv.Itoa(nodeconfig.APIServerPort)}
	scheme, network, subnet := "EXTERNAL", "", ""
	if internal {
		name += "-internal"
		scheme, network, subnet = "INTERNAL", l.network.link(), l.subnet.link()
	}
	service = wanted{l.regional(backendServices, name), &compute.BackendService{
		Name: name, Description: l.mark().String(), LoadBalancingScheme: scheme, Protocol: "TCP", Network: network,
		HealthChecks: []string{l.readinessCheck().link()},
		Backends:     []*compute.Backend{{Group: l.masterGroup().link(), BalancingMode: "CONNECTION"}},
	}, l.mark(), "the masters that are ready"}
	rule = wanted{l.regional(forwardingRules, name), &compute.ForwardingRule{
		Name: name, Description: l.mark().String(), LoadBalancingScheme: scheme, IPProtocol: "TCP", Ports: ports,
		IPAddress: address, BackendService: service.link(), Network: network, Subnetwork: subnet,
	}, l.mark(), fmt.Sprintf("TCP %v", ports)}
	return service, rule
}

// ensureMasters gives a single master the external address itself, and several a balancer, which then stays. The
// internal address is always balanced, so that workers never notice that masters were added.
func (p *Provider) ensureMasters(ctx context.Context, l *layout, nodeConfig []byte) error {
	external, err := p.reserve(ctx, l.externalAddress())
	if err != nil {
		return err
	}
	_, rule := l.balancer(false, "")
	_, balanced, err := p.find(ctx, rule.ref)
	if err != nil {
		return err
	}
	balanced = balanced || len(l.masterNames()) > 1
	own := external.String()
	if balanced {
		own = ""
	}
	err = together(ctx,
		func(ctx context.Context) error { return p.ensureAll(ctx, l.readinessCheck(), l.masterGroup()) },
		func(ctx context.Context) error {
			return each(ctx, l.masterNames(), func(ctx context.Context, name string) error {
				return p.ensureMaster(ctx, l, name, own, nodeConfig)
			})
		})
	if err != nil {
		return err
	}
	if err := p.groupMasters(ctx, l); err != nil {
		return err
	}
	tasks := []func(context.Context) error{func(ctx context.Context) error { return p.balanceInternal(ctx, l) }}
	if balanced {
		tasks = append(tasks, func(ctx context.Context) error { return p.balanceExternal(ctx, l, external.String()) })
	}
	return together(ctx, tasks...)
}

func (p *Provider) ensureMaster(ctx context.Context, l *layout, name, external string, nodeConfig []byte) error {
	address, err := p.reserve(ctx, l.masterAddress(name))
	if err != nil {
		return err
	}
	if err := p.ensureAll(ctx, l.dataDisk(name)); err != nil {
		return err
	}
	w := l.master(name, address.String(), external, nodeConfig)
	vm, err := p.ensure(ctx, w)
	if err != nil {
		return err
	}
	if err := p.updateMetadata(ctx, w.ref, l.metadata(l.masters(), nodeConfig)); err != nil {
		return err
	}
	if len(vm.NetworkInterfaces[0].AccessConfigs) == 0 {
		if err := p.addNAT(ctx, w.ref, external); err != nil {
			return err
		}
	}
	return p.powerOn(ctx, w.ref)
}

func (p *Provider) addNAT(ctx context.Context, vm ref, address string) error {
	err := p.mutate(ctx, p.compute.Instances.AddAccessConfig(vm.project, vm.place(), vm.name, "nic0", natConfig(address)).Context(ctx).Do)
	if err != nil {
		return fmt.Errorf("give %s an external address: %w", vm, err)
	}
	return nil
}

func (p *Provider) groupMasters(ctx context.Context, l *layout) error {
	group, missing := l.masterGroup(), l.masterNames()
	list := p.compute.InstanceGroups.ListInstances(group.project, group.place(), group.name, &compute.InstanceGroupsListInstancesRequest{InstanceState: "ALL"})
	err := pages(ctx, p.client, list.Context(ctx).Do, func(page *compute.InstanceGroupsListInstances) string {
		for _, member := range page.Items {
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == path.Base(member.Instance) })
		}
		return page.NextPageToken
	})
	if err == nil && len(missing) > 0 {
		request := &compute.InstanceGroupsAddInstancesRequest{}
		for _, name := range missing {
			request.Instances = append(request.Instances, &compute.InstanceReference{Instance: l.zonal(l.masters(), instances, name).link()})
		}
		err = p.mutate(ctx, p.compute.InstanceGroups.AddInstances(group.project, group.place(), group.name, request).Context(ctx).Do)
	}
	if err != nil && !isConflict(err) {
		return fmt.Errorf("add the masters to %s: %w", group.ref, err)
	}
	return nil
}

func (p *Provider) balanceInternal(ctx context.Context, l *layout) error {
	address, err := p.reserve(ctx, l.internalAddress())
	if err != nil {
		return err
	}
	service, rule := l.balancer(true, address.String())
	if err := p.ensureAll(ctx, service); err != nil {
		return err
	}
	return p.ensureAll(ctx, rule)
}

// balanceExternal takes the address from the first master, if the cluster began with one.
func (p *Provider) balanceExternal(ctx context.Context, l *layout, address string) error {
	service, rule := l.balancer(false, address)
	if err := p.ensureAll(ctx, service); err != nil {
		return err
	}
	first := l.zonal(l.masters(), instances, masterTag(l.prefix))
	vm, found, err := p.find(ctx, first)
	if err != nil {
		return err
	}
	if !found || vm.machine().ExternalAddress.String() != address {
		return p.ensureAll(ctx, rule)
	}
	if err := p.mutate(ctx, p.compute.Instances.DeleteAccessConfig(first.project, first.place(), first.name, natName, "nic0").Context(ctx).Do); err != nil {
		return fmt.Errorf("take the external address from %s: %w", first, err)
	}
	return together(ctx,
		func(ctx context.Context) error { return p.ensureAll(ctx, rule) },
		func(ctx context.Context) error { return p.addNAT(ctx, first, "") })
}
