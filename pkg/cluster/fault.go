package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Fault is a way to break a local machine.
type Fault string

// The faults. Start and Up end them all.
const (
	// PowerOff kills every process of the machine at once.
	PowerOff Fault = "power-off"
	// Reboot is PowerOff and a boot.
	Reboot Fault = "reboot"
	// Pause freezes every process of the machine.
	Pause Fault = "pause"
	// Partition cuts the machine off from the others. Exec and Logs still reach it.
	Partition Fault = "partition"
	// Delete removes a worker with its disk, undrained, as a cloud might. Up makes another.
	Delete Fault = "delete"
	// Heal undoes PowerOff, Pause and Partition.
	Heal Fault = "heal"
)

type faultArgs struct {
	Machine string
	Fault   Fault
}

// Fault breaks or heals a machine of a local cluster. It does not wait for Kubernetes to notice.
func (c *Cluster) Fault(ctx context.Context, machine string, fault Fault) error {
	if known := []Fault{PowerOff, Reboot, Pause, Partition, Delete, Heal}; !slices.Contains(known, fault) {
		return config.Problems{{Setting: "fault", Message: fmt.Sprintf("%q is not one of %v", fault, known)}}
	}
	_, err := faultOperation.on(ctx, c, faultArgs{machine, fault}, stream.IO{})
	return err
}

var faultOperation = define("fault", changes, func(s *session, ctx context.Context, args faultArgs, _ stream.IO) (none, error) {
	if err := s.needLocal("fault"); err != nil {
		return none{}, err
	}
	machine, err := s.machine(ctx, args.Machine)
	if err != nil {
		return none{}, err
	}
	if args.Fault == Delete && isMaster(machine) {
		return none{}, config.Problems{{Setting: "machine", Message: machine.Name + " holds the cluster's data: use power-off, or kube-up down"}}
	}
	return none{}, s.run(ctx, step{fmt.Sprintf("%s %s", args.Fault, machine.Name), func(ctx context.Context) error {
		if args.Fault == Delete {
			return s.provider.Remove(ctx, machine.Name)
		}
		return s.local.Fault(ctx, machine.Name, string(args.Fault))
	}})
})
