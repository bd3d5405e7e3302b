package components

import (
	_ "embed"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// quickFlags is the GOFLAGS of the Makefile. They leave out debug information, which the linker would drop anyway, and
// inline only in the packages that move bulk data. Each compiler gets one thread, since go already runs one for each
// processor.
//
//go:embed goflags.txt
var quickFlags string

// gcflags returns the compiler flags for a build by a kube-up that has the given build settings. They are kube-up's own
// where they can be, since Go's build cache shares only what was compiled alike.
func (b *build) gcflags(own []debug.BuildSetting) []string {
	quick, _ := shellquote.Split(quickFlags)
	// Go records only the last of them.
	last := debug.BuildSetting{Key: "-gcflags", Value: strings.TrimPrefix(quick[len(quick)-1], "-gcflags=")}
	switch {
	case !slices.Contains(own, last):
		return nil
	case b.inlined:
		return []string{"-gcflags=all=-c=1 -dwarf=false"}
	}
	return quick
}

func ownBuildSettings() []debug.BuildSetting {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Settings
	}
	return nil
}
