package gcesim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"google.golang.org/api/compute/v1"
)

// ExternalRange is where external addresses come from. It is reserved for benchmarks, and routed nowhere.
const ExternalRange = "198.18.0.0/15"

// lease is an address or alias range within a network, or an external address if network is empty.
type lease struct{ network, address string }

func subnetRanges(v *compute.Subnetwork) []string {
	ranges := []string{v.IpCidrRange}
	for _, secondary := range v.SecondaryIpRanges {
		ranges = append(ranges, secondary.IpCidrRange)
	}
	return ranges
}

func (s *Simulator) admitSubnet(v *compute.Subnetwork) *refusal {
	var taken []netip.Prefix
	for _, other := range all[compute.Subnetwork](s) {
		for _, text := range subnetRanges(other) {
			if other.Network == v.Network {
				taken = append(taken, netip.MustParsePrefix(text))
			}
		}
	}
	if network := lookup[compute.Network](s, v.Network); network != nil && network.AutoCreateSubnetworks {
		// It is kept for the subnets of future regions.
		taken = append(taken, netip.MustParsePrefix("10.128.0.0/9"))
	}
	for _, text := range subnetRanges(v) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix != prefix.Masked() || prefix.Bits() > 29 || v.Network == "" {
			return invalid("Invalid value for field 'resource.ipCidrRange': '%s'. Must be a CIDR address range in a network", text)
		}
		if slices.ContainsFunc(taken, prefix.Overlaps) {
			return invalid("Invalid IPCidrRange: %s conflicts with an existing subnetwork, or with the range of the automatic ones", text)
		}
		taken = append(taken, prefix)
	}
	return nil
}

func (s *Simulator) addAutomaticSubnets(network *compute.Network) {
	for i, region := range []string{"us-central1", "europe-west1"} {
		e := s.newEntry("regions/"+region+"/subnetworks/"+network.Name,
			&compute.Subnetwork{Network: network.SelfLink, IpCidrRange: fmt.Sprintf("10.%d.0.0/20", 128+4*i)})
		e.ready, s.entries[e.path] = true, e
	}
}

func (s *Simulator) admitRoute(v *compute.Route) *refusal {
	destination, err := netip.ParsePrefix(v.DestRange)
	if err != nil {
		return invalid("Invalid value for field 'resource.destRange': '%s'", v.DestRange)
	}
	for _, subnet := range all[compute.Subnetwork](s) {
		for _, text := range subnetRanges(subnet) {
			if inside := netip.MustParsePrefix(text); subnet.Network == v.Network && inside.Overlaps(destination) && inside.Bits() <= destination.Bits() {
				return invalid("%s hides the address space of the network (%s)", destination, inside)
			}
		}
	}
	// A route neither keeps its instance from being deleted, nor goes with it.
	return s.resolve(&v.NextHopInstance)
}

// allocate leases a free block of a range. It goes round, so that an address is not reused at once.
func (s *Simulator) allocate(network, from string, bits int, holder string) (netip.Prefix, *refusal) {
	within := netip.MustParsePrefix(from)
	number := func(a netip.Addr) uint32 { return binary.BigEndian.Uint32(a.AsSlice()) }
	start, blocks, step := number(within.Addr()), uint32(1)<<max(bits-within.Bits(), 0), uint32(1)<<(32-bits)
	index := blocks - 1
	if last, ok := s.cursors[network+from]; ok {
		index = (number(last.Addr()) - start) / step
	}
	for range blocks {
		index = (index + 1) % blocks
		block := netip.PrefixFrom(netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, start+index*step))), bits)
		key := lease{network, block.String()}
		if bits == 32 {
			key.address = block.Addr().String()
		}
		if reserved := bits == 32 && (index < 2 || index >= blocks-2); !reserved && s.leases[key] == "" {
			s.leases[key], s.cursors[network+from] = holder, block
			return block, nil
		}
	}
	return netip.Prefix{}, refuse(http.StatusBadRequest, "ipSpaceExhausted", "IP space of %s is exhausted.", from)
}

// take gives a resource the address that it asks for, or any. With no subnet, the address is external.
func (s *Simulator) take(subnetLink string, address *string, holder *entry) *refusal {
	network, from := "", ExternalRange
	if subnet := lookup[compute.Subnetwork](s, subnetLink); subnet != nil {
		if pathOf(subnet.Region) != regionOf(holder.scope()) {
			return invalid("The subnetwork %s is not in the region of %s", subnet.Name, holder.path)
		}
		network, from = subnet.Network, subnet.IpCidrRange
	}
	if *address == "" {
		block, err := s.allocate(network, from, 32, holder.path)
		if err == nil {
			*address = block.Addr().String()
		}
		return err
	}
	key := lease{network, *address}
	current, parsed := s.entries[s.leases[key]], netip.Addr{}
	_ = parsed.UnmarshalText([]byte(*address))
	switch {
	case !netip.MustParsePrefix(from).Contains(parsed), network == "" && current == nil:
		return invalid("The specified IP address '%s' was not found in %s", *address, from)
	case current == nil:
	case holder.collection() == "addresses" && current.collection() != "addresses":
		return nil // An address in use is being promoted to a reserved one.
	case current.collection() != "addresses" || holder.collection() == "addresses":
		return invalid("The specified IP address '%s' is in use by '%s'", *address, current.path)
	case !current.ready:
		return notReady(current.path)
	}
	s.leases[key] = holder.path
	return nil
}

// release frees an address, or gives it back to its reservation.
func (s *Simulator) release(network, address string) {
	key := lease{network, address}
	delete(s.leases, key)
	for _, at := range s.reservations {
		if reserved := lookup[compute.Address](s, at); reserved != nil && s.leaseOf(reserved) == key {
			s.leases[key] = at
		}
	}
}

func (s *Simulator) leaseOf(v *compute.Address) lease {
	if subnet := lookup[compute.Subnetwork](s, v.Subnetwork); subnet != nil {
		return lease{subnet.Network, v.Address}
	}
	return lease{"", v.Address}
}

func (s *Simulator) admitAddress(e *entry, v *compute.Address) *refusal {
	v.AddressType, v.NetworkTier, v.Status = cmp.Or(v.AddressType, "EXTERNAL"), cmp.Or(v.NetworkTier, "PREMIUM"), "RESERVED"
	if (v.AddressType == "INTERNAL") != (v.Subnetwork != "") {
		return invalid("An address has a subnetwork if, and only if, it is INTERNAL")
	}
	s.reservations = append(s.reservations, e.path)
	return s.take(v.Subnetwork, &v.Address, e)
}
