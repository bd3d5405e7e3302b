// Command cloud runs inside the VM of make test-vm. It serves a simulated project, and makes the VM itself the first
// instance created there: it takes that instance's addresses and runs its startup script under systemd.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud/local/metadata"
	"github.com/kube-up/kube-up/test/gcesim"
)

// The addresses are reserved for documentation, and test/vm/gce.sh puts them on loopback.
const (
	instanceMetadata = "192.0.2.1"
	apis             = "192.0.2.2"
	driverMetadata   = "192.0.2.3"
	guestFile        = "/run/guest-attributes.json"
	scriptFile       = "/run/startup-script"
)

type guest struct{}

func (guest) Console(uint64) ([]byte, error) {
	return exec.Command("journalctl", "--unit", "startup-script", "--unit", "kube-up-agent").Output()
}

func (guest) Attributes(uint64) map[string]string { return metadata.GuestAttributes(guestFile) }

func main() { log.Fatal(run()) }

func run() error {
	sim, err := gcesim.New(gcesim.Options{Guests: guest{}})
	if err != nil {
		return err
	}
	sim.SetRoles(gcesim.Machines, "roles/editor")
	key, err := metadata.NewKey()
	if err != nil {
		return err
	}
	signer, err := metadata.NewSigner(key)
	if err != nil {
		return err
	}
	server := metadata.New(metadata.Project{ID: gcesim.Project, Number: gcesim.ProjectNumber}, signer)
	driver := metadata.Instance{Name: "workstation", Address: netip.MustParseAddr(driverMetadata), AccessToken: gcesim.OwnerToken}
	server.Set([]metadata.Instance{driver})
	google := http.NewServeMux()
	google.Handle("/", sim)
	google.Handle(metadata.KeysPath, signer)
	failed := make(chan error)
	serve := func(host string, handler http.Handler) error {
		listener, err := net.Listen("tcp4", host+":80")
		if err == nil {
			go func() { failed <- http.Serve(listener, handler) }()
		}
		return err
	}
	if err := errors.Join(serve(apis, google), serve(driverMetadata, from(driver.Address, server))); err != nil {
		return err
	}
	instance := describe(firstInstance(sim))
	server.Set([]metadata.Instance{driver, instance})
	if err := errors.Join(serve(instanceMetadata, from(instance.Address, server)), boot(instance)); err != nil {
		return err
	}
	return <-failed
}

// from gives requests a source address, since the driver and the instance share this machine.
func from(address netip.Addr, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = netip.AddrPortFrom(address, 1).String()
		handler.ServeHTTP(w, r)
	})
}

func firstInstance(sim *gcesim.Simulator) *compute.Instance {
	for {
		<-sim.Changed()
		if vms := gcesim.List[compute.Instance](sim); len(vms) > 0 && vms[0].Status == "RUNNING" {
			return vms[0]
		}
	}
}

func describe(vm *compute.Instance) metadata.Instance {
	nic := vm.NetworkInterfaces[0]
	return metadata.Instance{
		Name: vm.Name, ID: vm.Id, Zone: path.Base(vm.Zone), MachineType: path.Base(vm.MachineType), Network: path.Base(nic.Network),
		Address: netip.MustParseAddr(nic.NetworkIP), ExternalAddress: netip.MustParseAddr(nic.AccessConfigs[0].NatIP),
		Attributes: gcesim.Attributes(vm), GuestFile: guestFile,
		ServiceAccount: vm.ServiceAccounts[0].Email, AccessToken: gcesim.AccessToken(vm),
	}
}

func boot(instance metadata.Instance) error {
	if err := os.WriteFile(scriptFile, []byte(instance.Attributes["startup-script"]), 0o600); err != nil {
		return err
	}
	for _, command := range [][]string{
		{"ip", "address", "add", instance.Address.String(), "dev", "eth0"},
		{"ip", "address", "add", instance.ExternalAddress.String(), "dev", "lo"},
		{"systemd-run", "--unit", "startup-script", "bash", scriptFile},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%q: %w: %s", command, err, output)
		}
	}
	return nil
}
