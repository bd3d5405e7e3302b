// Package local is the provider whose machines are Linux namespaces on this computer.
//
// The Provider writes what should exist to an inventory. One supervisor process per cluster reads it, boots the
// machines and serves them as a cloud would. Machines keep running without it.
package local

import (
	"path/filepath"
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

// New returns the provider of the cluster in options.Dir.
func New(options Options) *Provider {
	if absolute, err := filepath.Abs(options.Dir); err == nil && options.Dir != "" {
		options.Dir = absolute
	}
	return &Provider{dir: folder(options.Dir), isolated: options.Isolated}
}

// folder is a cluster's private folder.
type folder string
