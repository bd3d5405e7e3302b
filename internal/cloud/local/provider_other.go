//go:build !linux

package local

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os/exec"
	"runtime"

	"github.com/kube-up/kube-up/internal/cloud"
)

const linuxRemedy = "run kube-up in a Linux VM, or use --provider gce"

var errNotLinux = errors.New("local clusters need Linux; " + linuxRemedy)

// Diagnose reports that this is not Linux.
func (*Provider) Diagnose(context.Context, cloud.Plan) []cloud.Finding {
	return []cloud.Finding{{Name: "Linux", Detail: "this is " + runtime.GOOS, Remedy: linuxRemedy}}
}

// Check needs Linux.
func (*Provider) Check(context.Context, cloud.Plan) error { return errNotLinux }

// CheckFormat has no folder to check.
func (*Provider) CheckFormat() error { return nil }

// Prepare needs Linux.
func (*Provider) Prepare(context.Context, cloud.Plan) (cloud.Network, error) {
	return cloud.Network{}, errNotLinux
}

// Ensure needs Linux.
func (*Provider) Ensure(context.Context, cloud.Plan, map[string][]byte) error { return errNotLinux }

// Machines needs Linux.
func (*Provider) Machines(context.Context) ([]cloud.Machine, error) { return nil, errNotLinux }

// Remove needs Linux.
func (*Provider) Remove(context.Context, ...string) error { return errNotLinux }

// Stop needs Linux.
func (*Provider) Stop(context.Context) error { return errNotLinux }

// DialAgent needs Linux.
func (*Provider) DialAgent(context.Context, cloud.Machine) (net.Conn, error) { return nil, errNotLinux }

// AgentKey needs Linux.
func (*Provider) AgentKey(context.Context, cloud.Machine) (string, error) { return "", errNotLinux }

// Console needs Linux.
func (*Provider) Console(context.Context, cloud.Machine) ([]byte, error) { return nil, errNotLinux }

// Destroy needs Linux.
func (*Provider) Destroy(context.Context) (bool, error) { return false, errNotLinux }

// Fault needs Linux.
func (*Provider) Fault(context.Context, string, cloud.Fault) error { return errNotLinux }

// Disks needs Linux.
func (*Provider) Disks(context.Context) ([]cloud.Disk, error) { return nil, errNotLinux }

// FaultDisk needs Linux.
func (*Provider) FaultDisk(context.Context, string, cloud.Fault) error { return errNotLinux }

// Freeze needs Linux.
func (*Provider) Freeze(context.Context) error { return errNotLinux }

// Thaw needs Linux.
func (*Provider) Thaw(context.Context) error { return errNotLinux }

// Published needs Linux.
func (*Provider) Published(context.Context) ([]cloud.Port, error) { return nil, errNotLinux }

// StartInNetwork needs Linux.
func (*Provider) StartInNetwork(context.Context, *exec.Cmd) error { return errNotLinux }

// Resume needs Linux.
func (*Provider) Resume(context.Context) error { return errNotLinux }

// Snapshot needs Linux.
func (*Provider) Snapshot(context.Context, string) error { return errNotLinux }

// Clone needs Linux.
func (*Provider) Clone(context.Context, string) error { return errNotLinux }

// SupervisorMain needs Linux.
func SupervisorMain(context.Context, []string) error { return errNotLinux }

// ReadLogs needs Linux.
func (*Provider) ReadLogs(string, func(fs.FS) error) error { return errNotLinux }
