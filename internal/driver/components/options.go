package components

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
)

// SystemCacheDir is the cache of local clusters.
const SystemCacheDir = "/var/cache/kube-up"

// The sources of programs.
const (
	SourceOfficial = "official"
	SourceConda    = "conda"
	SourceGo       = "go"
)

// Options say where programs come from and where they are kept.
type Options struct {
	CacheDir string
	// Sources are tried in order. With none, only the cache is used.
	Sources []string
	// Arch is the machines' GOARCH; empty means this host's.
	Arch string
	// Mirror serves the official downloads as Mirror/HOST/PATH.
	Mirror string
	// ReleaseURL serves Kubernetes as ReleaseURL/vVERSION/kubernetes-server-linux-ARCH.tar.gz.
	ReleaseURL string
	// Extra adds or replaces programs, by name, with the user's files.
	Extra map[string]string
	// OwnBuild is what a cluster got when the user's Kubernetes was last read. While the cache has it, that is not read again.
	OwnBuild Set
	// Default, a full version, takes the place of the default Kubernetes.
	Default string
	// StaticLogRunner is for a cloud, whose cloud-controller-manager has an image with no C library.
	StaticLogRunner bool
}

// The places that programs can be for.
const (
	ForThisHost = true
	ForACloud   = false
)

// OptionsFromEnv reads the environment variables that docs/components.md lists. Arch is this host's, or amd64 for a cloud.
func OptionsFromEnv(forThisHost bool) (Options, error) {
	options := Options{Arch: "amd64", StaticLogRunner: !forThisHost}
	if forThisHost {
		options.Arch = runtime.GOARCH
	}
	var errs [6]error
	options.CacheDir, errs[0] = cacheDir(forThisHost)
	options.Sources, errs[1] = parseSources(os.Getenv("KUBE_UP_SOURCES"))
	options.Mirror, errs[2] = baseURL("KUBE_UP_MIRROR")
	options.ReleaseURL, errs[3] = baseURL("KUBERNETES_RELEASE_URL")
	options.Extra, errs[4] = parseExtra(os.Getenv("KUBE_UP_EXTRA_PROGRAMS"))
	options.Default, errs[5] = parseDefault(strings.TrimSpace(os.Getenv("KUBE_UP_DEFAULT_KUBERNETES")))
	return options, errors.Join(errs[:]...)
}

func (o Options) machines() platform { return platform{"linux", cmp.Or(o.Arch, runtime.GOARCH)} }

func cacheDir(forThisHost bool) (string, error) {
	if dir := os.Getenv("KUBE_UP_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if forThisHost && runtime.GOOS == "linux" && canWrite(SystemCacheDir) {
		return SystemCacheDir, nil
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "kube-up"), nil
	}
	if home := homeDir(); home != "" {
		return filepath.Join(home, ".cache", "kube-up"), nil
	}
	// Anybody can make a name in the temporary folder, and we run what the cache holds.
	dir := filepath.Join(os.TempDir(), "kube-up-cache-"+strconv.Itoa(os.Geteuid()))
	var stat unix.Stat_t
	_ = os.Mkdir(dir, 0o755)
	if unix.Lstat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return "", fmt.Errorf("there is no home folder and %s is not yours: set KUBE_UP_CACHE", dir)
	}
	return dir, nil
}

// canWrite reports whether dir is writable or can be made.
func canWrite(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, unix.ENOENT) {
		return canWrite(filepath.Dir(dir))
	}
	return err == nil
}

// homeDir returns a writable home folder, or "".
func homeDir() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) && canWrite(home) {
		return home
	}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil && unix.Access(account.HomeDir, unix.W_OK) == nil {
		return account.HomeDir
	}
	return ""
}

func list(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseSources(value string) ([]string, error) {
	known, names := []string{SourceOfficial, SourceConda, SourceGo}, list(strings.ToLower(value))
	if len(names) == 0 {
		return known, nil
	}
	if slices.Equal(names, []string{"none"}) {
		return nil, nil
	}
	var sources []string
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("KUBE_UP_SOURCES: unknown source %q: list some of official, conda and go, or say none", name)
		}
		if !slices.Contains(sources, name) {
			sources = append(sources, name)
		}
	}
	return sources, nil
}

func parseDefault(value string) (string, error) {
	if value == "" {
		return "", nil
	}
	if name, _ := kubeversion.ParseName(value); name.Bare {
		if pin, pinned := name.Pin(); pinned {
			return pin.Version, nil
		}
	}
	version, err := parseVersion(value)
	if err != nil {
		return "", fmt.Errorf("KUBE_UP_DEFAULT_KUBERNETES: %w, nor a pinned minor version", err)
	}
	return version, nil
}

func baseURL(variable string) (string, error) {
	value := strings.TrimRight(strings.TrimSpace(os.Getenv(variable)), "/")
	if value == "" {
		return "", nil
	}
	if parsed, err := url.Parse(value); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return "", fmt.Errorf("%s must be an http:// or https:// URL", variable)
	}
	return value, nil
}

func parseExtra(value string) (map[string]string, error) {
	extra := map[string]string{}
	for _, item := range list(value) {
		name, path, _ := strings.Cut(item, "=")
		if path == "" || name == "" || strings.HasPrefix(name, ".") || strings.ContainsAny(name, "/ \t\n") {
			return nil, fmt.Errorf("KUBE_UP_EXTRA_PROGRAMS: %q must read NAME=PATH, where NAME is a plain file name", item)
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, fmt.Errorf("KUBE_UP_EXTRA_PROGRAMS: %w", err)
		}
		extra[name] = path
	}
	return extra, nil
}
