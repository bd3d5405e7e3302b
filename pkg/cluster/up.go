package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Up creates the cluster, or brings an existing or half-made one to the spec, and returns once it is usable.
// It then adds the cluster to the user's kubeconfig. To change only some settings, start from Settings.
// After a failure the machines are kept, for Logs.
func (c *Cluster) Up(ctx context.Context) error {
	ctx = c.withOptions(ctx)
	wanted, err := c.wanted(ctx, true)
	if err != nil {
		return err
	}
	inspected, err := inspectOperation.on(ctx, c, wanted, stream.IO{})
	if err != nil {
		return err
	}
	if inspected.NeedsPrograms {
		if wanted.Release, err = obtain(ctx, wanted.Spec); err != nil {
			return err
		}
	}
	wanted.Context, wanted.Kubeconfigs = c.options.Context, c.kubeconfigs()
	entry, err := upOperation.on(ctx, c, wanted, stream.IO{})
	if err != nil {
		return err
	}
	return c.publish(ctx, entry)
}

// wanted is what the caller asks of Up, with all that only the caller can read.
type wanted struct {
	Spec        config.Spec
	Addons      map[string][]byte
	Release     state.Release
	Context     string
	Kubeconfigs []string
}

var upOperation = define("up", creates, (*session).up)

func (s *session) up(ctx context.Context, w wanted, _ stream.IO) (entry adminEntry, err error) {
	if err := s.run(ctx, step{"", s.clearLeftovers}, step{"", func(ctx context.Context) error { return s.record(ctx, w) }}); err != nil {
		return entry, err
	}
	if err := s.converge(ctx); err != nil {
		return entry, err
	}
	return s.adminEntry(), nil
}

// clearLeftovers finishes a removal or a copy that was interrupted.
func (s *session) clearLeftovers(ctx context.Context) error {
	switch {
	case s.dir().Discarded():
		_, err := s.destroy(ctx)
		return err
	case s.unreadable != nil:
		return s.unreadable
	case s.state == nil && state.Dir(s.dir().ProviderDir()).Exists():
		return fmt.Errorf("%s has machines but no state: remove them with kube-up down", s.dir())
	}
	return nil
}

// record stores the wanted settings, and a new cluster's identity and keys, before anything is created.
func (s *session) record(ctx context.Context, w wanted) (err error) {
	if s.state == nil {
		if w.Release.Programs == nil {
			return errors.New("the cluster was removed meanwhile: run kube-up up again")
		}
		if s.state, err = state.New(w.Spec); err != nil {
			return err
		}
		s.state.Release.Kubernetes = w.Release.Kubernetes
	} else if problems := specdiff.Refused(s.state.Spec, w.Spec); problems != nil {
		return problems
	}
	st := s.state
	if len(specdiff.Changes(st.Spec, w.Spec)) > 0 {
		s.beginRollOut()
	}
	st.Spec, st.Addons = w.Spec, w.Addons
	if err := s.addPrograms(ctx, w.Release.Programs); err != nil {
		return err
	}
	if w.Context != "" {
		st.Context = w.Context
	}
	s.rememberKubeconfigs(w.Kubeconfigs)
	if st.Upgrade != nil {
		progress.Warnf(ctx, "an upgrade is half done: finish it with kube-up upgrade --kubernetes %s", st.Upgrade.Setting)
	}
	return s.save(ctx)
}

// addPrograms adds the programs that the cluster lacks. It keeps those it has, so that a new kube-up, or a rebuilt
// Kubernetes, does not disturb a cluster that has worked.
func (s *session) addPrograms(ctx context.Context, programs []cloud.Program) error {
	have := map[string]cloud.Program{}
	for _, program := range s.state.Release.Programs {
		have[program.Name] = program
	}
	for _, program := range programs {
		current, ok := have[program.Name]
		if ok && current.SHA256 != program.SHA256 && s.state.Usable {
			if program.Name == "kube-apiserver" && s.state.Upgrade == nil {
				progress.Warnf(ctx, "%s has changed, and the cluster keeps its own copy: kube-up upgrade --kubernetes rolls the new one out", s.state.Spec.Kubernetes)
			}
			continue
		}
		program, err := s.adopt(program)
		if err != nil {
			return err
		}
		have[program.Name] = program
	}
	s.state.Release.Programs = nil
	for _, name := range slices.Sorted(maps.Keys(have)) {
		s.state.Release.Programs = append(s.state.Release.Programs, have[name])
	}
	return nil
}

// adopt copies a program from a sudo user's cache into root's.
func (s *session) adopt(program cloud.Program) (cloud.Program, error) {
	if !s.isLocal() || os.Getenv("SUDO_UID") == "" {
		return program, nil
	}
	options, err := components.OptionsFromEnv(config.ProviderLocal)
	if err != nil || filepath.Dir(filepath.Dir(program.Path)) == options.CacheDir {
		return program, err
	}
	return components.Import(options.CacheDir, program)
}

// obtain gets the programs that a spec needs, as the caller, and has them check the spec's flags.
func obtain(ctx context.Context, spec config.Spec) (release state.Release, err error) {
	options, err := components.OptionsFromEnv(spec.Provider)
	if err != nil {
		return release, config.Problems{{Setting: "environment", Message: err.Error()}}
	}
	if spec.Provider == config.ProviderGCE {
		options.Arch = gce.Architecture(spec)
	}
	set, err := components.Obtain(ctx, options, spec)
	if err != nil {
		return release, err
	}
	return state.Release{Kubernetes: set.KubernetesVersion, Programs: set.Programs}, checkFlags(ctx, options.CacheDir, set.Programs, spec)
}
