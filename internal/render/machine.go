package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/manifest"
	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Render returns what a machine should hold and run. Whatever needs Secrets that the machine does not have yet is
// left out.
func Render(input Input) (Output, error) {
	r := run(input)
	if err := errors.Join(r.errs...); err != nil {
		return Output{}, err
	}
	slices.SortStableFunc(r.out.Files, func(a, b File) int { return cmp.Compare(a.Stage, b.Stage) })
	return r.out, nil
}

// renderer collects one machine's output. Its methods record errors and carry on.
type renderer struct {
	Input
	spec     *config.Spec
	network  nodeconfig.Network
	out      Output
	errs     []error
	warnings []string
	// problems are settings with which a component could not start.
	problems config.Problems
}

func run(input Input) *renderer {
	r := &renderer{Input: input, spec: &input.Config.Spec, network: nodeconfig.Network(input.Config.Spec.Network)}
	r.containerd()
	r.kubelet()
	r.kubeadmFiles()
	if r.Config.IsMaster() && r.Secrets.Roots != nil {
		r.etcd()
		r.apiServer()
		r.controllerManager()
		r.cloudControllerManager()
		r.scheduler()
		r.konnectivityServer()
		r.kubeProxyDaemonSet()
		r.addonManager()
	}
	r.kubeProxy()
	return r
}

func (r *renderer) check(what string, err error) {
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", what, err))
	}
}

func (r *renderer) add(file File) { r.out.Files = append(r.out.Files, file) }

// write adds a file of root's.
func (r *renderer) write(stage Stage, name string, mode fs.FileMode, data []byte) {
	r.add(File{Path: name, Stage: stage, Mode: mode, Data: data})
}

func (r *renderer) yaml(value any) []byte {
	data, err := manifest.Marshal(value)
	r.check("writing YAML", err)
	return data
}

func (r *renderer) merge(generated flags.Generated, layers ...flags.Layer) flags.List {
	merged, warnings := flags.Merge(generated, layers...)
	r.warnings = append(r.warnings, warnings...)
	return merged
}

// logFile prepares a log for its writer, and returns its path. Only masters have the group of log readers.
func (r *renderer) logFile(stage Stage, name string, user int64) string {
	log := File{Path: logPath(name), Kind: Log, Stage: stage, Mode: 0o644, UID: int(user), GID: int(r.spec.Logs.Group)}
	if readers := r.spec.Groups.LogReaders; readers != 0 && r.Config.IsMaster() {
		log.Mode, log.GID = 0o640, int(readers)
	}
	r.add(log)
	return log.Path
}

func logPath(name string) string { return path.Join(nodeconfig.LogDir, name+".log") }

func programPath(name string) string { return path.Join(nodeconfig.BinDir, name) }

// program is zero for one that the cluster does not have.
func (r *renderer) program(name string) nodeconfig.Program {
	for _, candidate := range r.Config.Programs {
		if candidate.Name == name {
			return candidate
		}
	}
	return nodeconfig.Program{}
}

// fingerprint hashes some programs, some words, and the files rendered so far at or below some paths.
func (r *renderer) fingerprint(programs, words, paths []string) string {
	hash := sha256.New()
	for _, program := range programs {
		_, _ = fmt.Fprintf(hash, "%q %q\n", program, r.program(program).SHA256)
	}
	_, _ = fmt.Fprintf(hash, "%q\n", words)
	for _, file := range r.out.Files {
		if file.Kind == Regular && slices.ContainsFunc(paths, func(dir string) bool { return within(file.Path, dir) }) {
			_, _ = fmt.Fprintf(hash, "%q %q\n", file.Path, file.Data)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// daemon describes a supervised program, which restarts when one of the watched files changes.
func (r *renderer) daemon(stage Stage, name string, args, env []string, watched ...string) Daemon {
	args = append([]string{programPath(name)}, args...)
	env = append([]string{"PATH=" + nodeconfig.BinDir + ":" + searchPath}, env...)
	return Daemon{
		Name: name, Args: args, Env: env, Log: r.logFile(stage, name, 0),
		Fingerprint: r.fingerprint([]string{name}, slices.Concat(args, env), watched),
	}
}
