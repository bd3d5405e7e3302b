//go:build extended

package netpolicy

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/wire/nfqueue"
)

// arrives sends a datagram over loopback as the given user.
func arrives(t *testing.T, uid int, to string) bool {
	t.Helper()
	receiver, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to)))
	if err != nil {
		t.Fatal(err)
	}
	defer receiver.Close()
	_ = unix.Setfsuid(uid) // It only affects this thread, and says who owns the socket.
	sender, err := net.Dial("udp4", to)
	_ = unix.Setfsuid(0)
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	_, _ = sender.Write([]byte("x"))
	_ = receiver.SetReadDeadline(time.Now().Add(time.Second))
	_, err = receiver.Read(make([]byte, 1))
	return err == nil
}

// Nobody reads the queue here, so whatever is queued is lost.
func TestRulesQueueOnlySelectedPods(t *testing.T) {
	if err := nfqueue.Probe(); err != nil {
		t.Fatal(err)
	}
	expect := func(uid int, to string, want bool) {
		t.Helper()
		if got := arrives(t, uid, to); got != want {
			t.Errorf("from user %d to %s: arrived is %v", uid, to, got)
		}
	}
	selectPod := func(address string) {
		t.Helper()
		if err := writeRules(98, []netip.Addr{netip.MustParseAddr(address)}); err != nil {
			t.Fatal(err)
		}
	}
	err := nfqueue.InNewNamespace(func() error {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return err
		}
		selectPod("127.0.0.2")
		expect(1000, "127.0.0.2:80", false)
		expect(1000, "127.0.0.2:53", false)
		expect(0, "127.0.0.2:80", true)
		expect(1000, "127.0.0.3:80", true)
		selectPod("127.0.0.3")
		expect(1000, "127.0.0.2:80", true)
		selectPod("127.0.0.1") // The sender.
		expect(1000, "127.0.0.3:80", false)
		err := removeRules()
		expect(1000, "127.0.0.3:80", true)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
