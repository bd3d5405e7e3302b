package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// Machines implements cloud.Provider.
func (p *Provider) Machines(ctx context.Context) ([]cloud.Machine, error) {
	r, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	vms, err := p.list(ctx, p.project, instances, "labels."+nodeconfig.ClusterLabel+"="+r.Prefix)
	if err != nil {
		return nil, err
	}
	var machines []cloud.Machine
	// Masters are made in parallel, and numbered. Their time stays zero, so that they sort by name.
	created := map[string]time.Time{}
	for _, vm := range vms {
		if vm.mark().Prefix != r.Prefix {
			continue
		}
		machines = append(machines, vm.machine())
		if vm.Labels[poolLabel] != config.MasterPool {
			created[vm.Name], _ = time.Parse(time.RFC3339, vm.CreationTimestamp)
		}
	}
	rank := func(m cloud.Machine) string {
		if m.Pool == config.MasterPool {
			return ""
		}
		return m.Pool
	}
	slices.SortFunc(machines, func(a, b cloud.Machine) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), created[a.Name].Compare(created[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return machines, nil
}

func (o object) machine() cloud.Machine {
	m := cloud.Machine{Name: o.Name, ID: o.ID, Pool: o.Labels[poolLabel], Zone: o.ref().place(), Type: path.Base(o.MachineType)}
	m.Direct = m.Pool == config.MasterPool
	switch o.Status {
	case "RUNNING":
		m.State = cloud.Running
	case "PENDING", "PROVISIONING", "STAGING", "REPAIRING":
		m.State = cloud.Starting
	case "SUSPENDING", "SUSPENDED":
		m.State = cloud.Paused
	default:
		m.State = cloud.Stopped
	}
	if len(o.NetworkInterfaces) > 0 {
		nic := o.NetworkInterfaces[0]
		m.Address, _ = netip.ParseAddr(nic.NetworkIP)
		if len(nic.AliasIpRanges) > 0 {
			m.AliasRange, _ = netip.ParsePrefix(nic.AliasIpRanges[0].IpCidrRange)
		}
		if len(nic.AccessConfigs) > 0 {
			m.ExternalAddress, _ = netip.ParseAddr(nic.AccessConfigs[0].NatIP)
		}
	}
	return m
}

// DialAgent implements cloud.Provider.
func (p *Provider) DialAgent(ctx context.Context, machine cloud.Machine) (net.Conn, error) {
	address := machine.ExternalAddress
	if !address.IsValid() {
		vm, err := p.get(ctx, ref{p.project, "zones/" + machine.Zone, instances, machine.Name})
		if err != nil {
			return nil, err
		}
		if address = vm.machine().ExternalAddress; !address.IsValid() {
			return nil, fmt.Errorf("%s is %s and has no external address", machine.Name, vm.machine().State)
		}
	}
	// A machine that is still booting drops packets; a fresh attempt gets through sooner than TCP's own.
	dialer := net.Dialer{Timeout: 5 * time.Second}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, nodeconfig.AgentPort).String())
}

// pausesBetweenKeyReads makes 10 seconds. A machine's guest attributes take 10 calls a minute, its own writes included.
const pausesBetweenKeyReads = 40

// AgentKey implements cloud.Provider.
func (p *Provider) AgentKey(ctx context.Context, machine cloud.Machine) (string, error) {
	if _, asked := p.keyless.Get(machine.ID); asked {
		return "", nil
	}
	get := p.compute.Instances.GetGuestAttributes(p.project, machine.Zone, machine.Name).VariableKey(nodeconfig.AgentKeyAttribute)
	attributes, err := read(ctx, p.client, get.Context(ctx).Do)
	switch {
	case isNotFound(err):
		p.keyless.Set(machine.ID, nil, pausesBetweenKeyReads*p.pause)
		return "", nil
	case err != nil:
		return "", fmt.Errorf("read the guest attributes of %s: %w", machine.Name, err)
	}
	return attributes.VariableValue, nil
}

// Console implements cloud.Provider.
func (p *Provider) Console(ctx context.Context, machine cloud.Machine) ([]byte, error) {
	// A stopped machine answers "not ready" for ever, so this call is not retried as long as others.
	var output *compute.SerialPortOutput
	err := p.retryWithin(ctx, func(err error) int { return min(attemptsFor(err), attemptsOffline) }, func() (err error) {
		output, err = p.compute.Instances.GetSerialPortOutput(p.project, machine.Zone, machine.Name).Port(1).Context(ctx).Do()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the serial output of %s: %w", machine.Name, err)
	}
	return []byte(output.Contents), nil
}

// updateMetadata sets attributes for an instance's next boot. It keeps those of others, such as SSH keys.
func (c *client) updateMetadata(ctx context.Context, vm ref, values map[string]string) error {
	err := c.retryWithin(ctx, attemptsIf(isStale), func() error {
		found, err := c.get(ctx, vm)
		if err != nil {
			return err
		}
		current := map[string]string{}
		for _, item := range found.Metadata.Items {
			current[item.Key] = *cmp.Or(item.Value, new(string))
		}
		merged := maps.Clone(current)
		maps.DeleteFunc(merged, func(key, _ string) bool { return strings.HasPrefix(key, "kube-up-") })
		maps.Copy(merged, values)
		if maps.Equal(merged, current) {
			return nil
		}
		metadata := &compute.Metadata{Fingerprint: found.Metadata.Fingerprint, Items: metadataItems(merged)}
		return c.mutate(ctx, c.compute.Instances.SetMetadata(vm.project, vm.place(), vm.name, metadata).Context(ctx).Do)
	})
	if err != nil {
		return fmt.Errorf("update the metadata of %s: %w", vm, err)
	}
	return nil
}
