//go:build linux

package vms

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
)

const (
	probePeriod  = 500 * time.Millisecond
	probeTimeout = 2 * time.Second
)

// probe is one health check of one run of an instance.
type probe struct {
	scheme, path, started string
	address               netip.Addr
	port                  int64
}

func (b balancer) probeOf(vm *compute.Instance) probe {
	check := b.check
	check.address, check.started = address(vm), vm.LastStartTimestamp
	return check
}

// setRoutes carries routes, alias ranges and balancers. Like Google's, a balancer passes packets on unchanged, and
// uses all its backends if none is healthy.
func (h *Host) setRoutes(p *project) error {
	var routes []vpc.Route
	add := func(destination netip.Prefix, vms ...*compute.Instance) {
		route := vpc.Route{Destination: destination}
		for _, vm := range vms {
			route.Via = append(route.Via, address(vm))
		}
		routes = append(routes, route)
	}
	for _, route := range p.routes {
		if vms := p.running(route.NextHopInstance); len(vms) == 1 && vms[0].CanIpForward {
			add(netip.MustParsePrefix(route.DestRange), vms...)
		}
	}
	for _, vm := range p.instances {
		for _, alias := range vm.NetworkInterfaces[0].AliasIpRanges {
			add(netip.MustParsePrefix(alias.IpCidrRange), vm)
		}
	}
	var problems []error
	for _, b := range p.balancers {
		for _, vm := range b.backends {
			problems = append(problems, h.acceptAddress(vm, b.address))
		}
		backends := h.healthyBackends(b)
		if len(backends) == 0 {
			backends = b.backends
		}
		add(vpc.Single(b.address), backends...)
	}
	return errors.Join(append(problems, h.network.SetRoutes(routes))...)
}

// acceptAddress does what Google's guest agent does for a forwarded address.
func (h *Host) acceptAddress(vm *compute.Instance, forwarded netip.Addr) error {
	process := h.booted[vm.Id].process
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", process.PID))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if !process.Running() {
		return fmt.Errorf("%s has crashed", vm.Name)
	}
	return vpc.Namespace{File: namespace}.Do(func() error {
		link, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		return netlink.RouteReplace(&netlink.Route{
			LinkIndex: link.Attrs().Index, Dst: netlink.NewIPNet(forwarded.AsSlice()),
			Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
		})
	})
}

func (h *Host) healthyBackends(b balancer) (healthy []*compute.Instance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, vm := range b.backends {
		check := b.probeOf(vm)
		state := h.probes[check]
		if state == nil {
			state = &probeState{}
			h.probes[check] = state
		}
		if check.port != 0 && !state.busy && time.Since(state.last) > probePeriod/2 {
			state.busy = true
			go h.probe(check, state)
		}
		if state.healthy || check.port == 0 {
			healthy = append(healthy, vm)
		}
	}
	return healthy
}

type probeState struct {
	busy, healthy bool
	last          time.Time
}

func (h *Host) probe(check probe, state *probeState) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	transport := &http.Transport{
		DialContext:       (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(proberAddress)}}).DialContext,
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // Google's probers verify no certificate
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s://%s:%d%s", check.scheme, check.address, check.port, check.path), nil)
	reply, err := transport.RoundTrip(request)
	if err == nil {
		_ = reply.Body.Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	*state = probeState{healthy: err == nil && reply.StatusCode == http.StatusOK, last: time.Now()}
}

// Healthy returns the names of the instances that pass the health check of the balancer at an address.
func (h *Host) Healthy(balancer netip.Addr) (names []string) {
	var current project
	current.read(h.Simulator)
	for _, b := range current.balancers {
		for _, vm := range h.healthyBackends(b) {
			if b.address == balancer {
				names = append(names, vm.Name)
			}
		}
	}
	return names
}
