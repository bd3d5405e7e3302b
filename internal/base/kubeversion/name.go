package kubeversion

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/version"
)

// Default names the newest pinned release that needs no compiling.
const Default = "default"

// Name stands for a version without giving it in full: Default, a minor version, or a marker.
type Name struct {
	// Marker is the Kubernetes project's file that holds the version, such as release/stable-1.36. Default has none.
	Marker string
	// Minor is the minor version that the name is held to, or 0.
	Minor uint
	// Bare is true for a minor version alone, such as 1.37.
	Bare bool
}

var (
	barePattern   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^v?1\.[1-9]\d{0,3}$`) })
	markerPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:release/(?:stable|latest)|ci/(?:latest|k8s-[a-z]+\d?))(?:-1(?:\.([1-9]\d{0,3}))?)?(?:-fast|-green)?$`)
	})
)

// ParseName reads a name. Full versions and paths are none.
func ParseName(text string) (name Name, ok bool) {
	if text == Default {
		return name, true
	}
	name.Marker = strings.TrimSuffix(text, ".txt")
	if name.Bare = barePattern().MatchString(text); name.Bare {
		name.Marker = "stable-" + strings.TrimPrefix(text, "v")
	}
	if !strings.Contains(name.Marker, "/") {
		name.Marker = "release/" + name.Marker
	}
	match := markerPattern().FindStringSubmatch(name.Marker)
	if match == nil {
		return Name{}, false
	}
	minor, _ := strconv.Atoi(match[1]) // A name with no minor version gives 0.
	name.Minor = uint(minor)
	return name, true
}

// Pin returns the newest pinned release that the name could mean. CI builds have none.
func (n Name) Pin() (Pin, bool) {
	return find(func(p Pin) bool { return !strings.HasPrefix(n.Marker, "ci/") && n.Covers(p.Version) })
}

// Covers reports whether the name could once have meant a full version.
func (n Name) Covers(full string) bool {
	parsed, err := version.ParseSemantic(full)
	return err == nil && (n.Minor == 0 || n.Minor == parsed.Minor())
}
