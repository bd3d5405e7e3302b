// Package kubeversion knows the pinned releases of Kubernetes, and the names that people give versions.
package kubeversion

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// EtcdVersion is the pinned etcd. It stands here because the settings are checked against it.
const EtcdVersion = "3.7.4"

// Pin is the release that stands for a minor version.
type Pin struct {
	Version string
	// EndOfLife is the last day of the minor version's support.
	EndOfLife string
	// OnConda says that conda-forge is known to have the release.
	OnConda bool
}

// Pins lists the pinned releases, newest first. After an edit, run internal/driver/components/recipes/update.sh.
func Pins() []Pin {
	return []Pin{
		{Version: "1.37.2", EndOfLife: "2027-10-28"},
		{Version: "1.36.3", EndOfLife: "2027-06-28"},
		{Version: "1.35.4", EndOfLife: "2027-02-28"},
		{Version: "1.34.3", EndOfLife: "2026-10-27", OnConda: true},
	}
}

// Minor returns 37 for 1.37.2.
func (p Pin) Minor() uint { return version.MustParseSemantic(p.Version).Minor() }

func (p Pin) supported(now time.Time) bool { return now.UTC().Format(time.DateOnly) <= p.EndOfLife }

func find(matches func(Pin) bool) (Pin, bool) {
	pins := Pins()
	if at := slices.IndexFunc(pins, matches); at >= 0 {
		return pins[at], true
	}
	return Pin{}, false
}

// PinOf finds the pin of exactly that version.
func PinOf(full string) (Pin, bool) { return find(func(p Pin) bool { return p.Version == full }) }

// Baseline is the newest pinned release that both the Kubernetes project and conda-forge have ready-made.
func Baseline() string {
	pin, _ := find(func(p Pin) bool { return p.OnConda })
	return pin.Version
}

// EndOfLife returns a line for the user if a version's support has ended, and else "". The remedy for an existing
// cluster is an upgrade, which moves one minor version at a time.
func EndOfLife(full string, exists bool, now time.Time) string {
	parsed, err := version.ParseSemantic(full)
	if err != nil {
		return ""
	}
	minor, pins := parsed.Minor(), Pins()
	fact := fmt.Sprintf("Kubernetes 1.%d is past its end of life", minor)
	if pin, pinned := find(func(p Pin) bool { return p.Minor() == minor }); pinned && !pin.supported(now) {
		fact += " (" + pin.EndOfLife + ")"
	} else if minor >= pins[len(pins)-1].Minor() {
		return ""
	}
	switch {
	case exists:
		return fmt.Sprintf("%s: kube-up upgrade --kubernetes 1.%d moves the cluster to the next minor version", fact, minor+1)
	case pins[0].supported(now):
		return fmt.Sprintf("%s: --kubernetes 1.%d gives a supported one", fact, pins[0].Minor())
	}
	return fact + ": --kubernetes stable gives a supported one, with official downloads or a newer kube-up"
}
