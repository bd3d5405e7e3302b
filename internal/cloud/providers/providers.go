// Package providers is the table of the providers that kube-up has.
package providers

import (
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/cloud/local"
)

// All returns every provider. The first is the default.
func All() []cloud.Descriptor {
	return []cloud.Descriptor{
		local.Describe(),
		gce.Describe(),
	}
}
