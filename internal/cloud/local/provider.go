// Package local is the provider whose machines are Linux namespaces on this computer.
//
// The Provider writes what should exist to an inventory. One supervisor process per cluster reads it, boots the
// machines and serves them as a cloud would. Machines keep running without it.
package local

import (
	"net/netip"
	"path/filepath"

	"github.com/kube-up/kube-up/internal/cloud"
)

// Options configure a Provider.
type Options struct {
	// Dir is the cluster's private folder. It need not exist.
	Dir string
	// Isolated closes or opens the way out. Nil leaves it as it is, and a new cluster's is open.
	Isolated *bool
}

// Provider makes the machines and network of one cluster.
type Provider struct {
	dir      folder
	isolated *bool
}

var _ cloud.Provider = (*Provider)(nil)

// New returns the provider of the cluster in options.Dir.
func New(options Options) *Provider {
	if absolute, err := filepath.Abs(options.Dir); err == nil && options.Dir != "" {
		options.Dir = absolute
	}
	return &Provider{dir: folder(options.Dir), isolated: options.Isolated}
}

// folder is a cluster's private folder.
type folder string

// The kinds of fault.
const (
	PowerOff  = "power-off"
	Reboot    = "reboot"
	Pause     = "pause"
	Partition = "partition"
	Heal      = "heal"
)

// Published is a port of the cluster that the host's loopback offers.
type Published struct {
	// Service reads namespace/name. It is empty for a port from the setting local.ports, whose Port is a NodePort.
	Service  string     `json:"service,omitempty"`
	Protocol string     `json:"protocol"`
	Address  netip.Addr `json:"address,omitzero"`
	Port     int        `json:"port"`
	HostPort int        `json:"hostPort"`
}

// Finding is the result of one check of the host.
type Finding struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// OK is false if the cluster cannot work. A Finding that is OK and has a Remedy is a warning.
	OK bool `json:"ok"`
}
