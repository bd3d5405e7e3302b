// Package gceseries knows the architecture of each series of GCE machines, and the disks that it takes.
package gceseries

import (
	"slices"
	"strings"
)

// Hyperdisk is the only general-purpose disk type of the series from the fourth generation on.
const Hyperdisk = "hyperdisk-balanced"

// Series is what machine types such as e2-standard-2 and e2-micro have in common.
type Series struct {
	Name string
	// generation is the digit in the name, so that a series that is newer than this code counts as a new one.
	generation int
}

// Of returns the series of a machine type.
func Of(machineType string) Series {
	name, _, _ := strings.Cut(machineType, "-")
	switch {
	case name == "custom":
		return Series{"n1", 1}
	// These have the disks of the next generation.
	case name == "g2":
		return Series{name, 3}
	case strings.HasSuffix(machineType, "-metal"), strings.HasPrefix(machineType, "a3-ultragpu-"):
		return Series{name, 4}
	case len(name) < 2 || name[1] < '1' || name[1] > '9':
		return Series{Name: name}
	}
	return Series{name, int(name[1] - '0')}
}

// Architecture returns the series' GOARCH.
func (s Series) Architecture() string {
	if slices.Contains([]string{"t2a", "c4a", "n4a", "a4x"}, s.Name) {
		return "arm64"
	}
	return "amd64"
}

// Refuses reports whether the series is known not to take a disk type.
func (s Series) Refuses(diskType string) bool {
	switch {
	case s.generation >= 4:
		return strings.HasPrefix(diskType, "pd-")
	case s.generation == 3:
		return diskType == "pd-standard" || s.Name == "h3" && diskType == "pd-ssd"
	}
	return strings.HasPrefix(diskType, "hyperdisk-") && (s.Name == "e2" || s.Name == "n1")
}

// Suits is false also for Hyperdisk on the older series, few of which take it.
func (s Series) Suits(diskType string) bool {
	return !s.Refuses(diskType) && (s.generation >= 3 || !strings.HasPrefix(diskType, "hyperdisk-"))
}

// BootDisk returns the cheapest type that the series boots from.
func (s Series) BootDisk() string { return s.firstOf("pd-standard", "pd-balanced") }

// EtcdDisk returns a type that syncs quickly.
func (s Series) EtcdDisk() string { return s.firstOf("pd-ssd", "pd-balanced") }

// VolumeDisk returns the type for claims.
func (s Series) VolumeDisk() string { return s.firstOf("pd-balanced") }

func (s Series) firstOf(types ...string) string {
	if at := slices.IndexFunc(types, s.Suits); at >= 0 {
		return types[at]
	}
	return Hyperdisk
}
