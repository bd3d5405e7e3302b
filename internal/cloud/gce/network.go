package gce

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

func sharedMark() mark { return mark{Shared: true} }

func (l *layout) wantedNetwork() wanted {
	return wanted{l.network, &compute.Network{
		Name:        l.network.name,
		Description: sharedMark().String(),
		// Leaving the field out would ask for a legacy network.
		ForceSendFields: []string{"AutoCreateSubnetworks"},
	}, sharedMark(), "unless it exists"}
}

func (l *layout) wantedSubnet() wanted {
	ranges, owner := l.spec.Network, sharedMark()
	subnet := &compute.Subnetwork{
		Name: l.subnet.name, Network: l.network.link(), IpCidrRange: l.nodeRange, PrivateIpGoogleAccess: true,
	}
	detail := l.nodeRange
	if moved := l.rangeInAutomaticNetwork(); moved != l.nodeRange && l.spec.GCE.Subnetwork != "" {
		detail += " (in an automatic network " + moved + ")"
	}
	if ranges.IPAliases {
		subnet.SecondaryIpRanges = []*compute.SubnetworkSecondaryRange{
			{RangeName: podRangeName, IpCidrRange: ranges.PodRange},
			{RangeName: "services-default", IpCidrRange: ranges.ServiceRange},
		}
		detail += fmt.Sprintf(", pods %s, services %s", ranges.PodRange, ranges.ServiceRange)
		if l.subnet.name == l.prefix+"-subnet-default" {
			owner = l.mark()
		}
	}
	if owner.Shared {
		detail += ", unless it exists"
	}
	subnet.Description = owner.String()
	return wanted{l.subnet, subnet, owner, detail}
}

func (l *layout) wantedNAT() wanted {
	r := ref{l.network.project, l.subnet.scope, routers, l.network.name + "-nat-router"}
	return wanted{r, &compute.Router{
		Name: r.name, Description: sharedMark().String(), Network: l.network.link(),
		Nats: []*compute.RouterNat{{
			Name:                          l.network.name + "-nat-config",
			NatIpAllocateOption:           "AUTO_ONLY",
			SourceSubnetworkIpRangesToNat: "ALL_SUBNETWORKS_ALL_IP_RANGES",
			MinPortsPerVm:                 int64(l.spec.GCE.NATPortsPerVM),
		}},
	}, sharedMark(), "NAT, unless the network has one in the region"}
}

func (l *layout) externalAddress() wanted {
	r := l.regional(addresses, masterTag(l.prefix)+"-ip")
	return wanted{r, &compute.Address{Name: r.name, Description: l.mark().String()}, l.mark(), "the API server, from outside"}
}

func (l *layout) privateAddress(name, detail string) wanted {
	return wanted{l.regional(addresses, name), &compute.Address{
		Name: name, Description: l.mark().String(), AddressType: "INTERNAL", Subnetwork: l.subnet.link(),
	}, l.mark(), detail}
}

func (l *layout) internalAddress() wanted {
	return l.privateAddress(masterTag(l.prefix)+"-internal-ip", "the API server, from inside")
}

const masterAddressSuffix = "-primary-ip"

func (l *layout) masterAddress(master string) wanted {
	return l.privateAddress(master+masterAddressSuffix, "internal")
}

// reserve returns a reserved address, which has no value until its operation ends.
func (c *client) reserve(ctx context.Context, w wanted) (netip.Addr, error) {
	var o object
	err := c.poll(ctx, func() (done bool, err error) {
		o, err = c.ensure(ctx, w)
		return o.Address != "", err
	})
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(o.Address)
}

func (p *Provider) prepareNetwork(ctx context.Context, l *layout, decided *nodeconfig.Cloud) error {
	network, err := p.ensure(ctx, l.wantedNetwork())
	if err != nil {
		return err
	}
	return together(ctx,
		func(ctx context.Context) error { return p.ensureFirewalls(ctx, l) },
		func(ctx context.Context) error { return p.ensureNAT(ctx, l) },
		func(ctx context.Context) error {
			subnet, err := p.ensure(ctx, l.wantedSubnet())
			if err != nil {
				return err
			}
			decided.Config = l.cloudConfig(network, subnet)
			return p.reserveInternal(ctx, l, decided)
		},
	)
}

func (p *Provider) reserveInternal(ctx context.Context, l *layout, decided *nodeconfig.Cloud) error {
	tasks := []func(context.Context) error{func(ctx context.Context) (err error) {
		decided.InternalEndpoint, err = p.reserve(ctx, l.internalAddress())
		return err
	}}
	decided.Masters = make([]nodeconfig.Master, len(l.masterNames()))
	for i, name := range l.masterNames() {
		tasks = append(tasks, func(ctx context.Context) error {
			address, err := p.reserve(ctx, l.masterAddress(name))
			decided.Masters[i] = nodeconfig.Master{Name: name, Address: address}
			return err
		})
	}
	return together(ctx, tasks...)
}

func (p *Provider) ensureNAT(ctx context.Context, l *layout) error {
	if !l.spec.GCE.Private {
		return nil
	}
	all, err := p.list(ctx, l.network.project, routers, "")
	if err != nil {
		return err
	}
	// A NAT for all subnets cannot stand beside another.
	if slices.ContainsFunc(all, func(router object) bool {
		return parseRef(router.Network) == l.network && router.ref().scope == l.subnet.scope && len(router.Nats) > 0
	}) {
		return nil
	}
	return p.ensureAll(ctx, l.wantedNAT())
}
