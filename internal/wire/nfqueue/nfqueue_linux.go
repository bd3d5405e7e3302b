package nfqueue

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/vishvananda/netns"
)

// Probe returns nil if this kernel can enforce network policies. It needs root, and tries its rules in a
// network namespace of its own.
func Probe() error {
	result := make(chan error)
	go func() {
		result <- InNewNamespace(func() error {
			_, err := IsNative()
			return err
		})
	}()
	return <-result
}

// InNewNamespace needs a goroutine of its own, whose thread ends with it if it cannot be moved back.
func InNewNamespace(work func() error) error {
	runtime.LockOSThread()
	original, err := netns.Get()
	if err != nil {
		return err
	}
	defer original.Close()
	scratch, err := netns.New()
	if err != nil {
		return fmt.Errorf("create a network namespace: %w", err)
	}
	defer scratch.Close()
	err = work()
	if netns.Set(original) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// IsNative reports whether the queue statement works, and fails if the NFQUEUE target does not either.
func IsNative() (bool, error) {
	if try(&expr.Queue{}) == nil {
		return true, nil
	}
	if err := try(Target(0)); err != nil {
		return false, fmt.Errorf("the kernel cannot queue packets for network policies; it needs the module nft_queue, or nft_compat and xt_NFQUEUE: %w", err)
	}
	return false, nil
}

// try adds a rule and deletes it in one transaction, so no packet ever meets it.
func try(statement expr.Any) error {
	conn := &nftables.Conn{}
	table := conn.AddTable(&nftables.Table{Name: "kube-up-network-policies-probe", Family: nftables.TableFamilyIPv4})
	chain := conn.AddChain(&nftables.Chain{Name: "probe", Table: table})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{statement}})
	conn.DelTable(table)
	return conn.Flush()
}

// Target is iptables' NFQUEUE, revision 3, without the bypass flag: with nobody judging, packets are dropped.
func Target(queue uint16) expr.Any {
	info := make(xt.Unknown, 8)
	binary.NativeEndian.PutUint16(info, queue)
	binary.NativeEndian.PutUint16(info[2:], 1) // The number of queues.
	return &expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info}
}
