package gce

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	poolLabel = "kube-up-pool"
	// commonTag is on the machines of all clusters, for the rules that they share.
	commonTag    = "kube-up"
	podRangeName = "pods-default"
	// groupLimit is the most instances that one group, or one request about them, may have.
	groupLimit = 1000
)

// layout turns a plan into the resources it needs, under the names that kube-up.sh gave them. It does no I/O.
type layout struct {
	spec        config.Spec
	id          string
	programs    []cloud.Program
	keptMasters []nodeconfig.Master

	project, prefix, region string
	network, subnet         ref
	// nodeRange and aliasRange come from the subnet, if it exists already.
	nodeRange, aliasRange string
	// These are nil until the network and the subnet exist.
	networkFound, subnetFound *object
}

// newLayout takes a resolved spec, and assumes that the network does not exist yet.
func newLayout(plan cloud.Plan, project string) *layout {
	spec, settings := plan.Spec, plan.Spec.GCE
	l := &layout{
		spec: spec, id: plan.ID, programs: plan.Programs, keptMasters: plan.Masters,
		project: project, prefix: spec.Prefix,
		nodeRange: spec.Network.NodeRange, aliasRange: podRangeName,
	}
	l.region = regionOf(l.zone(spec.Masters))
	l.network = ref{cmp.Or(settings.NetworkProject, project), global, networks, settings.Network}
	l.subnet = ref{l.network.project, "regions/" + l.region, subnetworks, cmp.Or(settings.Subnetwork, settings.Network+"-custom-subnet")}
	return l
}

// layout fits the plan to the network and subnet that exist.
func (p *Provider) layout(ctx context.Context, plan cloud.Plan) (*layout, error) {
	l := newLayout(plan, p.project)
	if err := l.addMetadataFiles(plan.Files); err != nil {
		return nil, err
	}
	network, found, err := p.find(ctx, l.network)
	// A user of a shared network may have rights on its subnet only.
	if err != nil && (l.spec.GCE.Subnetwork == "" || !errors.Is(err, cloud.ErrDenied)) {
		return nil, err
	}
	if found {
		l.networkFound = &network
	}
	if network.AutoCreateSubnetworks && l.spec.GCE.Subnetwork == "" {
		l.subnet.name = network.Name
	} else if network.AutoCreateSubnetworks {
		l.nodeRange = l.rangeInAutomaticNetwork()
	}
	subnet, found, err := p.find(ctx, l.subnet)
	if !found {
		return l, err
	}
	l.subnetFound, l.nodeRange, l.aliasRange = &subnet, subnet.IPCidrRange, ""
	for _, secondary := range subnet.SecondaryIPRanges {
		if secondary.IpCidrRange == l.spec.Network.PodRange {
			l.aliasRange = secondary.RangeName
		}
	}
	return l, nil
}

// rangeInAutomaticNetwork moves the default range, which such a network keeps for its own subnets.
func (l *layout) rangeInAutomaticNetwork() string {
	if l.spec.Network.NodeRange == config.Default().Network.NodeRange {
		return "10.40.0.0/20"
	}
	return l.spec.Network.NodeRange
}

func regionOf(zone string) string { return zone[:max(strings.LastIndex(zone, "-"), 0)] }

func (l *layout) zone(pool config.Pool) string { return cmp.Or(pool.Zone, l.spec.GCE.Zone) }

func (l *layout) mark() mark { return mark{Prefix: l.prefix, ID: l.id} }

func (l *layout) regional(k kind, name string) ref {
	return ref{l.project, "regions/" + l.region, k, name}
}

func (l *layout) zonal(pool config.Pool, k kind, name string) ref {
	return ref{l.project, "zones/" + l.zone(pool), k, name}
}

func masterTag(prefix string) string { return prefix + "-" + config.MasterPool }
func workerTag(prefix string) string { return prefix + "-" + config.DefaultPool }

// masterNames returns the masters that the cluster has, then the first free names up to the count.
func (l *layout) masterNames() (names []string) {
	for _, master := range l.keptMasters {
		names = append(names, master.Name)
	}
	for i := 0; len(names) < l.spec.Masters.Count; i++ {
		name := masterTag(l.prefix)
		if i > 0 {
			name += fmt.Sprintf("-%03x", i)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (l *layout) labels(pool string) map[string]string {
	return map[string]string{nodeconfig.ClusterLabel: l.prefix, poolLabel: pool}
}

const bucketPrefix = "kubernetes-staging-"

func (l *layout) bucket() string {
	sum := md5.Sum([]byte(l.project))
	return fmt.Sprintf("%s%x-%s", bucketPrefix, sum[:5], l.region)
}

func programFolder(prefix string) string { return prefix + "-devel/" }

func (l *layout) programsURL() string {
	host := strings.TrimSuffix(endpoint(l.spec.GCE.StorageEndpoint, defaultStorageURL), "storage/v1/")
	return host + l.bucket() + "/" + strings.TrimSuffix(programFolder(l.prefix), "/")
}

func (l *layout) identityKeysURL() string {
	return cmp.Or(l.spec.GCE.IdentityKeysURL, "https://www.googleapis.com/oauth2/v3/certs")
}

// cloudConfig returns the cloud-controller-manager's gce.conf.
func (l *layout) cloudConfig(network, subnet object) string {
	var text strings.Builder
	text.WriteString("[global]\n")
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	set := func(key, value string) { fmt.Fprintf(&text, "%s = \"%s\"\n", key, quote.Replace(value)) }

	settings := l.spec.GCE
	set("project-id", l.project)
	set("network-project-id", l.network.project)
	if settings.APIEndpoint == "" {
		set("network-name", network.Name)
		set("subnetwork-name", subnet.Name)
	} else {
		// The controller finds its routes by the network's link, which it would derive from the endpoint.
		set("api-endpoint", endpoint(settings.APIEndpoint, defaultComputeURL))
		set("network-name", network.SelfLink)
		set("subnetwork-name", subnet.SelfLink)
	}
	if l.spec.Network.IPAliases {
		set("secondary-range-name", l.aliasRange)
	}
	set("local-zone", l.zone(l.spec.Masters))
	multizone := settings.Multizone
	for _, pool := range l.spec.AllPools() {
		multizone = multizone || l.zone(pool) != l.zone(l.spec.Masters)
	}
	set("multizone", fmt.Sprint(multizone))
	set("node-tags", workerTag(l.prefix))
	if l.spec.Workers() == 0 {
		set("node-tags", masterTag(l.prefix))
	}
	set("node-instance-prefix", l.prefix+"-")
	for _, feature := range settings.AlphaFeatures {
		set("alpha-features", feature)
	}
	return text.String()
}
