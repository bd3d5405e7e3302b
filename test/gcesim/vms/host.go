//go:build linux

package vms

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/cloud/local/metadata"
	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
	"github.com/kube-up/kube-up/test/gcesim"
)

// Where the simulated services are. The addresses are reserved for documentation.
const (
	// MetadataHost also hands the project owner's token to processes outside the machines.
	MetadataHost = "192.0.2.1"
	apiHost      = "192.0.2.2"
	// Endpoint serves both APIs.
	Endpoint        = "http://" + apiHost
	IdentityKeysURL = Endpoint + metadata.KeysPath
	// proberAddress is the source of health checks, in a range that firewall rules open to Google's probers.
	proberAddress = "35.191.0.1"
)

//go:embed image
var bootImage embed.FS

// Host is a simulator whose instances run.
type Host struct {
	*gcesim.Simulator
	guestLimiter
	dir      string
	init     []string
	group    machine.Group
	network  *vpc.Network
	metadata *metadata.Server

	// booted and rules belong to the goroutine that reconciles.
	booted map[uint64]boot
	rules  string

	mu sync.Mutex

	probes map[probe]*probeState
}

// boot is one run of an instance.
type boot struct {
	name, started string
	process       machine.Holder
}

// Start serves a new project until the process ends. init is a machine.Config.Init, and
// cloudManager the program that the registry serves as upstream's.
func Start(init []string, cloudManager string) (*Host, error) {
	if !Isolated() {
		return nil, errors.New("the simulator's machines need a process that Isolate started")
	}
	h := &Host{dir: os.Getenv(dirVariable), init: init, booted: map[uint64]boot{}, probes: map[probe]*probeState{}}
	h.queries = map[string][]time.Time{}
	var err error
	if h.Simulator, err = gcesim.New(gcesim.Options{Latency: 50 * time.Millisecond, PageSize: 5, Guests: h}); err != nil {
		return nil, err
	}
	if h.group, err = machine.EnterGroup(h.dir); err != nil {
		return nil, err
	}
	if err := errors.Join(os.CopyFS(h.dir, bootImage), h.openNetwork()); err != nil {
		return nil, err
	}
	if err := h.serve(cloudManager); err != nil {
		return nil, err
	}
	go h.run()
	return h, nil
}

func (h *Host) openNetwork() error {
	own, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return err
	}
	if h.network, err = vpc.Open(vpc.Namespace{File: own}, netip.MustParseAddr(MetadataHost)); err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	for _, address := range []string{apiHost, proberAddress} {
		if err == nil {
			err = netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(address))})
		}
	}
	return err
}

func (h *Host) serve(cloudManager string) error {
	key, err := metadata.NewKey()
	if err != nil {
		return err
	}
	signer, err := metadata.NewSigner(key)
	if err != nil {
		return err
	}
	h.metadata = metadata.New(metadata.Project{ID: gcesim.Project, Number: gcesim.ProjectNumber}, signer)
	h.publish(nil)
	google := http.NewServeMux()
	google.Handle("/", h.Simulator)
	google.Handle(metadata.KeysPath, signer)
	google.Handle("/v2/", registry(cloudManager))
	for host, handler := range map[string]http.Handler{MetadataHost: h.limit(h.metadata), apiHost: google} {
		listener, err := net.Listen("tcp4", host+":80")
		if err != nil {
			return err
		}
		go func() { _ = http.Serve(listener, handler) }()
	}
	return nil
}

func (h *Host) run() {
	for probes := time.Tick(probePeriod); ; {
		var current project
		select {
		case <-h.Changed():
		case <-probes:
		}
		current.read(h.Simulator)
		h.publish(current.instances)
		if err := errors.Join(h.setFirewall(&current), h.power(&current), h.setRoutes(&current)); err != nil {
			log.Printf("simulator: %v", err)
		}
	}
}

func (h *Host) machineDir(id uint64) machine.Dir {
	return machine.Dir(filepath.Join(h.dir, "instances", fmt.Sprint(id)))
}

func (h *Host) guestFile(id uint64) string {
	return filepath.Join(string(h.machineDir(id)), "guest.json")
}

// Console implements gcesim.Guests.
func (h *Host) Console(id uint64) ([]byte, error) { return h.machineDir(id).Console() }

// Attributes implements gcesim.Guests.
func (h *Host) Attributes(id uint64) map[string]string {
	return metadata.GuestAttributes(h.guestFile(id))
}

// Disk returns the folder that an instance sees as /var.
func (h *Host) Disk(id uint64) string { return h.machineDir(id).Disk() }

func (h *Host) publish(vms []*compute.Instance) {
	known := []metadata.Instance{{Name: "workstation", Address: netip.MustParseAddr(MetadataHost), AccessToken: gcesim.OwnerToken}}
	for _, vm := range vms {
		nic := vm.NetworkInterfaces[0]
		instance := metadata.Instance{
			Name: vm.Name, ID: vm.Id, Zone: path.Base(vm.Zone), MachineType: path.Base(vm.MachineType), Network: path.Base(nic.Network),
			Address: address(vm), Attributes: gcesim.Attributes(vm),
		}
		instance.ExternalAddress, _ = netip.ParseAddr(externalAddress(vm))
		for _, alias := range nic.AliasIpRanges {
			instance.AliasRange = netip.MustParsePrefix(alias.IpCidrRange)
		}
		for _, account := range vm.ServiceAccounts {
			instance.ServiceAccount, instance.AccessToken = account.Email, gcesim.AccessToken(vm)
		}
		if instance.Attributes["enable-guest-attributes"] == "TRUE" {
			instance.GuestFile = h.guestFile(vm.Id)
		}
		known = append(known, instance)
	}
	h.metadata.Set(known)
}

// power cuts the power of what should not run, and boots what should.
func (h *Host) power(p *project) error {
	wanted := map[uint64]string{}
	for _, vm := range p.instances {
		wanted[vm.Id] = vm.LastStartTimestamp
	}
	var problems []error
	for id, running := range h.booted {
		if wanted[id] != running.started {
			problems = append(problems, h.group.Child(running.name).Remove(context.Background()))
			delete(h.booted, id)
		}
	}
	for _, vm := range p.instances {
		if _, running := h.booted[vm.Id]; !running {
			process, err := h.boot(vm, p)
			h.booted[vm.Id], problems = boot{vm.Name, vm.LastStartTimestamp, process}, append(problems, err)
		}
	}
	return errors.Join(append(problems, h.eraseDeleted("instances", p.ids), h.eraseDeleted("disks", p.ids))...)
}

func (h *Host) eraseDeleted(kind string, existing map[string]bool) error {
	dirs, _ := os.ReadDir(filepath.Join(h.dir, kind))
	var problems []error
	for _, dir := range dirs {
		if !existing[dir.Name()] {
			problems = append(problems, files.RemoveTree(filepath.Join(h.dir, kind, dir.Name())))
		}
	}
	return errors.Join(problems...)
}

func (h *Host) boot(vm *compute.Instance, p *project) (machine.Holder, error) {
	config := machine.Config{
		Name: vm.Name, Dir: h.machineDir(vm.Id), MachineID: fmt.Sprintf("%032x", vm.Id),
		Address: address(vm), Nameserver: h.network.Gateway, Stateless: true,
		Mounts: []machine.Mount{{Host: filepath.Join(h.dir, "image"), Machine: "/image", ReadOnly: true}},
		Init:   h.init, Command: []string{"/bin/bash", "/image/init"},
		// A real image has neither: the first moves the metadata server, and the second says that the kernel is shared.
		Env: []string{"GCE_METADATA_HOST=" + MetadataHost, "KUBE_UP_NAMESPACED=1"},
	}
	for _, disk := range vm.Disks[1:] {
		if id, persistent := p.disks[disk.Source]; persistent {
			dir := filepath.Join(h.dir, "disks", fmt.Sprint(id))
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return machine.Holder{}, err
			}
			config.Mounts = append(config.Mounts, machine.Mount{Host: dir, Machine: "/dev/disk/by-id/google-" + disk.DeviceName})
		}
	}
	return machine.Boot(context.Background(), config, h.group, h.network.File, func(pid int) error {
		return h.network.Attach(pid, config.Address)
	})
}
