package gce

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kube-up/kube-up/pkg/config"
)

// The API's limits.
const (
	maxMetadataValue = 256 << 10
	maxMetadata      = 512 << 10
	// reservedAddresses is how many addresses of a subnet Google keeps.
	reservedAddresses = 4
)

// validate reports what Spec.Resolve cannot know to be wrong, since it depends on files or on the provider's choices.
func (l *layout) validate() error {
	problems := []error{l.validateSubnet()}
	for _, pool := range l.spec.AllPools() {
		problems = append(problems, l.validatePool(pool), l.validateDisks(pool), checkMetadata(pool.Name, l.metadata(pool, nil)))
	}
	return errors.Join(problems...)
}

func (l *layout) validateSubnet() error {
	if subnet := l.subnetFound; subnet != nil {
		if network := parseRef(subnet.Network); network != l.network {
			return fmt.Errorf("subnet %s is in network %s, not %s: set KUBE_GCE_NETWORK to match", subnet.Name, network.name, l.network.name)
		}
		if l.spec.Network.IPAliases && l.aliasRange == "" {
			return fmt.Errorf("subnet %s has no secondary range %s: add one, or set CLUSTER_IP_RANGE to one that it has", subnet.Name, l.spec.Network.PodRange)
		}
	}
	nodes, err := netip.ParsePrefix(l.nodeRange)
	if err != nil {
		return fmt.Errorf("NODE_IP_RANGE: %w", err)
	}
	for variable, text := range map[string]string{"CLUSTER_IP_RANGE": l.spec.Network.PodRange, "SERVICE_CLUSTER_IP_RANGE": l.spec.Network.ServiceRange} {
		if other, err := netip.ParsePrefix(text); err == nil && other.Overlaps(nodes) {
			return fmt.Errorf("%s %s overlaps subnet %s (%s): choose another range", variable, other, l.subnet.name, nodes)
		}
	}
	// The internal endpoint takes an address too.
	if needed, room := l.spec.Masters.Count+l.spec.Workers()+1, 1<<(32-min(nodes.Bits(), 32))-reservedAddresses; needed > room {
		return fmt.Errorf("subnet %s (%s) has %d addresses and the cluster needs %d: name a new subnet (SUBNETWORK) with a wider NODE_IP_RANGE", l.subnet.name, nodes, room, needed)
	}
	return nil
}

func (l *layout) validatePool(pool config.Pool) error {
	if mine, theirs := architecture(pool), architecture(l.masters()); mine != theirs {
		return fmt.Errorf("pool %s: %s is %s and the masters are %s: choose machine types of one architecture", pool.Name, pool.MachineType, mine, theirs)
	}
	if _, ok := l.settings(pool).Metadata["startup-script-url"]; ok {
		return fmt.Errorf("pool %s: the metadata key startup-script-url would displace the agent: put your script in startup-script or user-data", pool.Name)
	}
	return nil
}

func checkMetadata(pool string, values map[string]string) error {
	total := 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if size := len(values[key]); size > maxMetadataValue {
			return fmt.Errorf("pool %s: the metadata value of %s has %d bytes and GCE allows %d: shorten it", pool, key, size, maxMetadataValue)
		}
		total += len(key) + len(values[key])
	}
	if total > maxMetadata {
		return fmt.Errorf("pool %s: the metadata has %d bytes and GCE allows %d: shorten the extra metadata", pool, total, maxMetadata)
	}
	return nil
}
