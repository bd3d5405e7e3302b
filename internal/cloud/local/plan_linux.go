package local

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/kube-up/kube-up/internal/base/machinename"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local/cloudapi"
	"github.com/kube-up/kube-up/internal/cloud/local/metadata"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// adopt takes a plan's settings into the inventory, and reserves the masters' addresses.
func (v *inventory) adopt(plan cloud.Plan, isolated *bool, state *cloudState) error {
	wanted, err := planSettings(plan, *cmp.Or(isolated, &v.Settings.Isolated))
	if err != nil {
		return err
	}
	if len(v.existing()) > 0 && wanted.Ranges != v.Settings.Ranges {
		return errors.New("network: the ranges and ipAliases of an existing cluster cannot change; run kube-up down first")
	}
	if len(v.existing()) > 0 && wanted.ClusterID != v.Settings.ClusterID {
		return errors.New("the machines belong to an earlier cluster of this name; run kube-up down first")
	}
	if v.IdentityKey == nil {
		if v.IdentityKey, err = metadata.NewKey(); err != nil {
			return err
		}
	}
	v.Version, v.Settings, v.Machines = formatVersion, wanted, v.existing()
	local := plan.Spec.Local
	v.MasterPort = plan.Spec.APIServer.Port
	v.APIPort, v.APIAddress, v.Ports, v.Mounts, v.DNSSearch = local.APIPort, local.APIAddress, slices.Clone(local.Ports), local.Mounts, local.DNSSearch
	for i, port := range v.Ports {
		if port.Machine != "" {
			v.Ports[i].Machine = cmp.Or(plan.Spec.Prefix, plan.Spec.Name) + "-" + port.Machine
		}
	}
	masters := plan.Spec.AllPools()[0]
	for _, master := range plan.Masters {
		if v.find(master.Name) == nil {
			if err := v.reserveOne(masters, master.Name, master.Address, state); err != nil {
				return err
			}
		}
	}
	return v.reserve(plan.Spec, masters, state)
}

func planSettings(plan cloud.Plan, isolated bool) (settings, error) {
	s := settings{ClusterID: plan.ID, CA: string(plan.CA), Isolated: isolated, HostPorts: hostPorts(plan.Spec), DNSDomain: plan.Spec.Network.DNSDomain}
	s.Registries = planRegistries(plan.Spec.Local)
	for _, program := range plan.Programs {
		if program.Name == nodeconfig.Self {
			s.Self = program.SHA256
		}
	}
	for _, text := range plan.Spec.Local.Reachable {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return s, fmt.Errorf("local.reachable: %q is not a range", text)
		}
		s.Reachable = append(s.Reachable, prefix)
	}
	var err error
	s.Ranges, err = parseRanges(plan.Spec.Network)
	return s, err
}

// hostPorts lists the ports of the host's loopback that the settings name.
func hostPorts(spec config.Spec) []int {
	ports := slices.Clone(spec.Local.HostPorts)
	for _, registry := range spec.Registries {
		for _, text := range append([]string{"//" + registry.Host}, registry.Mirrors...) {
			parsed, err := url.Parse(text)
			if err != nil || parsed.Hostname() != "localhost" && parsed.Hostname() != "127.0.0.1" {
				continue
			}
			if port, err := strconv.Atoi(parsed.Port()); err == nil {
				ports = append(ports, port)
				continue
			}
			if parsed.Scheme != "https" {
				ports = append(ports, 80)
			}
			if parsed.Scheme != "http" {
				ports = append(ports, 443)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// reserve adds records until a pool has its count.
func (v *inventory) reserve(spec config.Spec, pool config.Pool, state *cloudState) error {
	for len(v.pool(pool.Name)) < pool.Count {
		if err := v.reserveOne(pool, v.freeName(cmp.Or(spec.Prefix, spec.Name), pool), netip.Addr{}, state); err != nil {
			return err
		}
	}
	return nil
}

// reserveOne adds a record, with the given address if that is free.
func (v *inventory) reserveOne(pool config.Pool, name string, address netip.Addr, state *cloudState) (err error) {
	if taken := takenAddresses(v, state); taken[address] || !v.Settings.Ranges.assignable(address) {
		if address, err = v.Settings.Ranges.machineAddress(taken); err != nil {
			return err
		}
	}
	alias, err := v.Settings.Ranges.aliasRange(v.Machines)
	if err != nil {
		return err
	}
	v.Machines = append(v.Machines, &record{
		Name: name, Pool: pool.Name, Zone: pool.Zone,
		ID: 1<<62 | rand.Uint64N(1<<62), MachineID: strings.ReplaceAll(uuid.NewString(), "-", ""),
		Address: address, AliasRange: alias, Reserved: true,
	})
	return nil
}

// fill creates the machines that the pools lack, and gives all of them their pool's size.
func (v *inventory) fill(spec config.Spec, state *cloudState) error {
	for _, pool := range spec.AllPools() {
		milliCPU, memory, err := pool.Size()
		if err != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, err)
		}
		if err := v.reserve(spec, pool, state); err != nil {
			return err
		}
		for _, r := range v.pool(pool.Name) {
			r.Reserved, r.Type = false, cmp.Or(pool.MachineType, "local")
			r.Size.MilliCPU, r.Size.MemoryBytes = milliCPU, memory
			// Every worker waits for the control plane, and many busy ones would starve it.
			r.Size.Favoured = pool.Name == config.MasterPool && !spec.Local.EqualShares
		}
	}
	return nil
}

func (v *inventory) pool(name string) []*record {
	return slices.DeleteFunc(slices.Clone(v.Machines), func(r *record) bool { return r.Pool != name })
}

func (v *inventory) freeName(prefix string, pool config.Pool) string {
	for number := 1; ; number++ {
		name := prefix + "-" + machinename.Of(pool.Name, pool.MachineNames, number)
		if !slices.ContainsFunc(v.Machines, func(r *record) bool { return r.Name == name }) {
			return name
		}
	}
}

// network describes the cluster's network with all its masters, the kept ones first.
func (v *inventory) network(kept []nodeconfig.Master, apiPort int) (cloud.Network, error) {
	r := v.Settings.Ranges
	onHost := netip.AddrPortFrom(dialAddress(v.APIAddress), uint16(apiPort))
	apiURL := "http://" + r.onGateway(cloudAPIPort).String()
	text, err := json.Marshal(cloudapi.Config{URL: apiURL})
	network := cloud.Network{Server: "https://" + onHost.String(), Cloud: nodeconfig.Cloud{
		InternalEndpoint: r.endpoint(), ExternalEndpoint: onHost.Addr(), HostAddress: r.hostAddress(),
		APIURL: apiURL, IdentityKeysURL: "http://" + r.onGateway(metadataPort).String() + metadata.KeysPath, Config: string(text),
	}}
	network.Cloud.Registry, network.Cloud.PullThroughCache = v.Settings.Registries.addresses(r)
	masters := v.pool(config.MasterPool)
	place := func(r *record) int {
		if at := slices.IndexFunc(kept, func(master nodeconfig.Master) bool { return master.Name == r.Name }); at >= 0 {
			return at
		}
		return len(kept)
	}
	slices.SortStableFunc(masters, func(a, b *record) int { return place(a) - place(b) })
	for _, master := range masters {
		network.Cloud.Masters = append(network.Cloud.Masters, nodeconfig.Master{Name: master.Name, Address: master.Address})
	}
	return network, err
}
