package render

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

// EtcdInstance is one of the etcd clusters that the masters run.
type EtcdInstance struct {
	// Name is that of the static pod.
	Name                              string
	DataDir                           string
	ClientPort, PeerPort, MetricsPort uint16
}

// EtcdInstances returns the main instance, then the one for events if there is one.
func EtcdInstances(spec config.Spec) []EtcdInstance {
	instances := []EtcdInstance{{etcdName, path.Join(nodeconfig.EtcdDir, "data"), 2379, 2380, 2382}}
	if spec.Etcd.Events {
		instances = append(instances, EtcdInstance{"etcd-events", path.Join(nodeconfig.EtcdDir, "data-events"), 4002, 2381, 2383})
	}
	return instances
}

func (e EtcdInstance) localURL() string { return httpsURL(netip.MustParseAddr(loopback), e.ClientPort) }

func (r *renderer) etcd() {
	settings := r.spec.Etcd.Component
	r.add(File{Path: nodeconfig.EtcdDir, Kind: Directory, Stage: Joined, Mode: 0o700, UID: int(settings.User), GID: int(settings.Group)})
	keys := r.keyDir(etcdName, settings)
	authority := keys.authority(pki.Etcd)
	cert, key := keys.pair(etcdName)
	for _, instance := range EtcdInstances(*r.spec) {
		generated := r.etcdFlags(instance)
		for _, prefix := range []string{"", "peer-"} {
			generated.Fixed[prefix+"cert-file"], generated.Fixed[prefix+"key-file"] = cert, key
			generated.Fixed[prefix+"trusted-ca-file"], generated.Fixed[prefix+"client-cert-auth"] = authority, "true"
		}
		if instance.Name != etcdName {
			settings.CPURequest, settings.MemoryRequest = "100m", ""
		}
		r.staticPod(Joined, component{
			name: instance.Name, section: "etcd", settings: settings, command: []string{etcdName},
			flags:        r.merge(generated, flags.Layer{Setting: "etcd.args", Words: r.addMetricsURLs(generated, settings.Args, instance)}),
			env:          r.leanHeap(),
			mounts:       []mount{keys.mount(), writable(folder("data", nodeconfig.EtcdDir))},
			health:       httpCheck(v1.URISchemeHTTP, int(instance.MetricsPort), "/livez"),
			graceSeconds: 15,
		})
	}
}

// addMetricsURLs gives the main instance the user's URLs beside the probe's, and returns the user's other flags.
func (r *renderer) addMetricsURLs(generated flags.Generated, args []string, instance EtcdInstance) []string {
	const name = "listen-metrics-urls"
	given := flags.Parse(args)
	if urls, _ := given.Get(name); urls != "" && instance.Name == etcdName {
		all, port := strings.Split(urls, ","), ":"+strconv.Itoa(int(instance.MetricsPort))
		for _, other := range EtcdInstances(*r.spec) {
			for _, taken := range []uint16{other.ClientPort, other.PeerPort, other.MetricsPort} {
				if taken != instance.MetricsPort && strings.Contains(urls+",", fmt.Sprintf(":%d,", taken)) {
					r.problems = append(r.problems, config.Problem{Setting: "etcd.args", Message: fmt.Sprintf(
						"--%s names port %d, which %s needs; use port %d", name, taken, other.Name, instance.MetricsPort)})
				}
			}
		}
		// One of these has the probe's port already.
		if !slices.ContainsFunc([]string{loopback, "localhost", "0.0.0.0", "[::]"}, func(host string) bool { return slices.Contains(all, "http://"+host+port) }) {
			urls = generated.Fixed[name] + "," + urls
		}
		generated.Fixed[name] = urls
	}
	return slices.DeleteFunc(given, func(flag flags.Flag) bool { return flag.Name == name }).Words()
}

func (r *renderer) etcdFlags(instance EtcdInstance) flags.Generated {
	clientURL, peerURL := httpsURL(r.Machine.Address, instance.ClientPort), httpsURL(r.Machine.Address, instance.PeerPort)
	members, state := r.etcdMembers(instance)
	defaults := map[string]string{}
	// etcd refuses an election timeout of less than five heartbeats.
	_, ownHeartbeat := flags.Parse(r.spec.Etcd.Args).Get("heartbeat-interval")
	if len(r.Config.Cloud.Masters) == 1 && r.Config.Founders > 0 && !ownHeartbeat {
		// A lone member has nobody to wait for before it elects itself. One that others have left is spared the restart.
		defaults["heartbeat-interval"], defaults["election-timeout"] = "20", "100"
	}
	if r.spec.Etcd.UnsafeNoFsync {
		defaults["unsafe-no-fsync"] = "true"
	}
	return flags.Generated{Defaults: defaults, Fixed: map[string]string{
		"name":                        r.Machine.Name,
		"data-dir":                    instance.DataDir,
		"listen-client-urls":          instance.localURL() + "," + clientURL,
		"advertise-client-urls":       clientURL,
		"listen-peer-urls":            peerURL,
		"initial-advertise-peer-urls": peerURL,
		"listen-metrics-urls":         "http://" + loopback + ":" + strconv.Itoa(int(instance.MetricsPort)),
		"initial-cluster":             strings.Join(members, ","),
		"initial-cluster-state":       state,
		"initial-cluster-token":       instance.Name + "-" + r.Config.ClusterID,
	}}
}

func (r *renderer) etcdMembers(instance EtcdInstance) (members []string, state string) {
	known, state := r.Machine.FoundEtcd, "new"
	if len(r.Machine.JoinEtcd) > 0 {
		known, state = r.Machine.JoinEtcd, "existing"
	}
	for _, member := range known {
		members = append(members, member[:strings.LastIndex(member, ":")+1]+strconv.Itoa(int(instance.PeerPort)))
	}
	if len(members) > 0 {
		return members, state
	}
	// Later masters join as learners, so the founders must not wait for their votes.
	founders := r.Config.Cloud.Masters
	if count := r.Config.Founders; count > 0 && count < len(founders) {
		founders = founders[:count]
	}
	for _, master := range founders {
		members = append(members, master.Name+"="+httpsURL(master.Address, instance.PeerPort))
	}
	return members, state
}
