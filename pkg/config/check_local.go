package config

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-up/kube-up/internal/base/machinename"
)

const maxPort = 65535

func (c *checker) checkLocal() {
	c.within("local.apiPort", int64(c.Local.APIPort), 0, maxPort)
	c.within("apiServer.port", int64(c.APIServer.Port), 0, maxPort)
	c.checkMachineNames()
	c.checkMounts()
	c.checkPorts()
	c.checkLocalRegistry()
	for i, port := range c.Local.HostPorts {
		c.within(item("local.hostPorts", i), int64(port), 1, maxPort)
	}
	for i, text := range c.Local.Reachable {
		if prefix := c.cidr(item("local.reachable", i), text); prefix.Addr().IsLinkLocalUnicast() || prefix.Addr().IsLoopback() {
			c.problem(item("local.reachable", i), "link-local and loopback addresses are never relayed; name the host's loopback ports in local.hostPorts")
		}
	}
	for i, domain := range c.Local.DNSSearch {
		if len(validation.IsDNS1123SubdomainWithUnderscore(strings.ToLower(strings.TrimSuffix(domain, ".")))) > 0 {
			c.problem(item("local.dnsSearch", i), "%q is not a domain; give each as an item of its own", domain)
		}
	}
}

// machineNames returns what follows the prefix in the name of each local machine.
func (s *Spec) machineNames() (names []string) {
	for _, pool := range s.AllPools() {
		for number := range min(pool.Count, maxPoolSize) {
			names = append(names, machinename.Of(pool.Name, pool.MachineNames, number+1))
		}
	}
	return names
}

func (c *checker) checkMachineNames() {
	counts := map[string]int{}
	for _, name := range c.machineNames() {
		counts[name]++
	}
	for _, pool := range c.poolsByPath() {
		for i, name := range pool.MachineNames {
			setting := item(pool.path+".machineNames", i)
			if c.name(setting, name) && c.name(setting, c.Prefix+"-"+name) && counts[name] > 1 {
				c.problem(setting, "two machines would be named %s; choose another name", name)
			}
		}
	}
}

// hides reports whether a mount on a clean path would cover one of some folders.
func hides(point string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return point == "/" || strings.HasPrefix(dir+"/", point+"/") })
}

// hidesMachine reports whether a mount would cover what the machine runs on.
func hidesMachine(point string) bool {
	return hides(point, "/usr/bin", "/usr/lib", "/bin", "/lib", "/proc", "/sys", "/dev", "/run", "/etc/kubernetes", "/etc/srv",
		"/home/kubernetes", "/mnt/disks/master-pd", "/var/etcd", "/var/log", "/var/lib/kubelet", "/var/lib/containerd")
}

func (c *checker) checkMounts() {
	var pools []string
	for _, pool := range c.AllPools() {
		pools = append(pools, pool.Name)
	}
	for i, mount := range c.Local.Mounts {
		setting := item("local.mounts", i)
		c.absolute(setting+".host", mount.Host)
		c.absolute(setting+".machine", mount.Machine)
		point := path.Clean(mount.Machine)
		collides := func(other Mount) bool {
			return path.Clean(other.Machine) == point && cmp.Or(other.Pool, mount.Pool) == cmp.Or(mount.Pool, other.Pool)
		}
		if hidesMachine(point) {
			c.problem(setting+".machine", "%s would hide the machine's own files; choose a folder such as /data", point)
		} else if slices.ContainsFunc(c.Local.Mounts[:i], collides) {
			c.problem(setting+".machine", "%s is already a mount point; keep one", point)
		}
		if mount.Pool != "" {
			c.oneOf(setting+".pool", mount.Pool, pools...)
		}
		if mount.Propagation != "" {
			c.oneOf(setting+".propagation", mount.Propagation, "None", "HostToContainer", "Bidirectional")
		}
		if mount.Propagation == "Bidirectional" && mount.ReadOnly {
			c.problem(setting+".propagation", "a machine cannot pass mounts on through a read-only folder; use HostToContainer, or remove readOnly")
		}
	}
}

// listener is a port of the host that a setting takes.
type listener struct {
	setting, protocol string
	address           netip.AddrPort
}

func (l listener) collides(other listener) bool {
	a, b := l.address.Addr(), other.address.Addr()
	return l.address.Port() != 0 && l.address.Port() == other.address.Port() && l.protocol == other.protocol &&
		a.Is4() == b.Is4() && (a == b || a.IsUnspecified() || b.IsUnspecified())
}

func (c *checker) checkPorts() {
	var taken []listener
	take := func(owner, setting, protocol string, address netip.Addr, port int) {
		own := listener{owner, protocol, netip.AddrPortFrom(address, uint16(port))}
		if at := slices.IndexFunc(taken, own.collides); at >= 0 {
			c.problem(setting, "%d/%s is already used by %s; choose another port", port, protocol, taken[at].setting)
		}
		taken = append(taken, own)
	}
	take("local.apiPort", "local.apiPort", "TCP", c.listenAddress("local.apiAddress", c.Local.APIAddress), c.Local.APIPort)
	take("local.registry.port", "local.registry.port", "TCP", c.listenAddress("", ""), c.Local.Registry.Port)
	least, most := c.nodePortRange()
	for i, port := range c.Local.Ports {
		setting, leastOnHost := item("local.ports", i), int64(1)
		switch {
		case port.Machine == "" && port.MachinePort == 0:
			c.within(setting+".nodePort", int64(port.NodePort), least, most)
		case port.NodePort != 0:
			c.problem(setting+".nodePort", "leads to any machine that serves it; keep either it, or machine and machinePort")
		default:
			leastOnHost = 0
			c.oneOf(setting+".machine", port.Machine, c.machineNames()...)
			c.within(setting+".machinePort", int64(port.MachinePort), 1, maxPort)
		}
		if address := c.listenAddress(setting+".address", port.Address); c.within(setting+".host", int64(port.Host), leastOnHost, maxPort) {
			take(setting, setting+".host", port.Protocol, address, port.Host)
		}
		c.oneOf(setting+".protocol", port.Protocol, "TCP", "UDP")
	}
}

func (c *checker) listenAddress(setting, text string) netip.Addr {
	address, err := netip.ParseAddr(cmp.Or(text, "127.0.0.1"))
	if err != nil || address.Zone() != "" || address.Is4In6() || address.IsMulticast() {
		c.problem(setting, "%q is not an address to listen on; give one of this host's, or 0.0.0.0 or :: for all", text)
	}
	return address
}

func (c *checker) nodePortRange() (least, most int64) {
	custom := func(arg string) bool { return strings.HasPrefix(arg, "--service-node-port-range=") }
	if slices.ContainsFunc(c.APIServer.Args, custom) {
		return 1, maxPort
	}
	return 30000, 32767
}

// refuseLocalMachines names the settings that only the local provider's machines can have.
func (c *checker) refuseLocalMachines() {
	if len(c.Local.Mounts) > 0 {
		c.problem("local.mounts", "a VM cannot mount this host's folders; remove the mounts, or use the local provider")
	}
	if c.APIServer.Port != 0 {
		c.problem("apiServer.port", "GCE's firewall and load balancer are set up for 443; remove it")
	}
	if c.Local.APIAddress != "" {
		c.problem("local.apiAddress", "the API server is at GCE's address; remove it, and see gce.authorizedRanges")
	}
	if len(c.Local.DNSSearch) > 0 {
		c.problem("local.dnsSearch", "a VM's search list is GCE's; remove it, or give pods a dnsConfig")
	}
	if c.Local.EqualShares {
		c.problem("local.equalShares", "each VM has processors of its own; remove it, or use the local provider")
	}
	for i, port := range c.Local.Ports {
		if port.Machine != "" || port.Address != "" {
			c.problem(item("local.ports", i), "no port of this host leads to a VM; use a Service of the type LoadBalancer, or the local provider")
		}
	}
	for _, pool := range c.poolsByPath() {
		if len(pool.MachineNames) > 0 {
			c.problem(pool.path+".machineNames", "GCE names the VMs; remove it, or use the local provider")
		}
	}
}
