package components

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/parse/userfile"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const mainPackage = "github.com/kube-up/kube-up/cmd/kube-up"

// A binary is a build of kube-up.
type binary struct {
	path, version string
	platform      platform
}

// FindBinary returns the path of a kube-up that runs on this host: the running program if it is one, else
// KUBE_UP_BINARY, the one beside the running program or the one on PATH.
func FindBinary() (string, error) {
	found, err := findBinary()
	return found.path, err
}

func findBinary() (binary, error) {
	executable, _ := os.Executable()
	if info, ok := debug.ReadBuildInfo(); ok && executable != "" && info.Path == mainPackage {
		return binaryOf(executable, info), nil
	}
	if path := os.Getenv("KUBE_UP_BINARY"); path != "" {
		return namedBinary("KUBE_UP_BINARY", path, host())
	}
	onPath, _ := exec.LookPath("kube-up")
	for _, path := range []string{beside(executable, "kube-up"), onPath} {
		if found, err := inspect(path, host()); err == nil {
			return found, nil
		}
	}
	return binary{}, fmt.Errorf("the kube-up program is neither beside this one nor on PATH: run `CGO_ENABLED=0 go install %s@latest`, or set KUBE_UP_BINARY to its path", mainPackage)
}

// findAgent finds the kube-up that machines run.
func findAgent(machines platform) (binary, error) {
	if path := os.Getenv("KUBE_UP_AGENT"); path != "" {
		return namedBinary("KUBE_UP_AGENT", path, machines)
	}
	own, err := findBinary()
	if machines == host() {
		return own, err
	}
	name := "kube-up-" + machines.String()
	executable, _ := os.Executable()
	onPath, _ := exec.LookPath(name)
	for _, path := range []string{beside(own.path, name), beside(executable, name), onPath} {
		if found, err := inspect(path, machines); err == nil {
			return found, nil
		}
	}
	return binary{}, fmt.Errorf("the machines need a kube-up for %s, and this host is %s: take it from the same release's archive for %[1]s, "+
		"or build it with `CGO_ENABLED=0 GOOS=linux GOARCH=%[3]s go build -o %[4]s ./cmd/kube-up`; then save it as %[5]s, or set KUBE_UP_AGENT to its path",
		machines, host(), machines.arch, name, beside(cmp.Or(own.path, executable), name))
}

// UserPrograms returns the extra programs and the agent, if it is found, where they lie. It leaves the cache alone.
func UserPrograms(options Options) (programs []cloud.Program) {
	paths := map[string]string{}
	if agent, err := findAgent(options.machines()); err == nil {
		paths[nodeconfig.Self] = agent.path
	}
	maps.Copy(paths, options.Extra)
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if !userfile.IsStream(paths[name]) {
			programs = append(programs, cloud.Program{Program: nodeconfig.Program{Name: name}, Path: paths[name]})
		}
	}
	return programs
}

// beside follows links first, since package managers put only a link on PATH.
func beside(program, name string) string {
	program, err := filepath.EvalSymlinks(program)
	if err != nil || !filepath.IsAbs(program) {
		return ""
	}
	return filepath.Join(filepath.Dir(program), name)
}

func namedBinary(variable, path string, want platform) (binary, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return binary{}, fmt.Errorf("%s: %w", variable, err)
	}
	found, err := inspect(path, want)
	if err != nil {
		return binary{}, fmt.Errorf("%s must name a kube-up for %s: %w", variable, want, err)
	}
	return found, nil
}

func inspect(path string, want platform) (binary, error) {
	if userfile.IsStream(path) {
		return binary{}, fmt.Errorf("%s is not a regular file", path)
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return binary{}, err
	}
	if info.Path != mainPackage {
		return binary{}, fmt.Errorf("%s is %s", path, info.Path)
	}
	found := binaryOf(path, info)
	if found.platform != want {
		return binary{}, fmt.Errorf("%s is built for %s", path, found.platform)
	}
	return found, nil
}

func binaryOf(path string, info *debug.BuildInfo) binary {
	found := binary{path: path, version: strings.Trim(strings.TrimPrefix(info.Main.Version, "v"), "()")}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			found.platform.os = setting.Value
		case "GOARCH":
			found.platform.arch = setting.Value
		}
	}
	return found
}
