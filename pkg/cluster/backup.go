package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/backup"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Backup writes the cluster's objects, keys and settings to a file that only the caller can read. Volumes and
// loaded images are not in it.
func (c *Cluster) Backup(ctx context.Context, path string) error {
	return files.WriteWith(path, 0o600, func(file io.Writer) error {
		_, err := backupOperation.on(ctx, c, none{}, stream.IO{Stdout: file})
		return err
	})
}

var backupOperation = define("backup", reads, (*session).backup)

func (s *session) backup(ctx context.Context, _ none, streams stream.IO) (none, error) {
	return none{}, s.run(ctx, step{"", s.refreshMachines}, step{"Back up etcd and the keys", func(ctx context.Context) error {
		failure := errors.New("no master is running: run kube-up start")
		for _, master := range filter(s.masters(), isRunning) {
			snapshot, err := s.spool(func(file io.Writer) error { return s.snapshotEtcd(ctx, master, file) })
			if err == nil {
				return errors.Join(backup.Write(streams.Stdout, s.state, snapshot.reader(), snapshot.size), snapshot.Close())
			}
			failure = fmt.Errorf("%s: %w", master.Name, err)
		}
		return failure
	}})
}

func (s *session) snapshotEtcd(ctx context.Context, master cloud.Machine, to io.Writer) error {
	agent, err := s.agent(ctx, master)
	if err != nil {
		return err
	}
	snapshot, err := agent.Backup(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	_, err = io.Copy(to, snapshot)
	return err
}

// Restore puts a backup's objects and keys in place of the cluster's, and reboots its machines. If the cluster does
// not exist, it is first created with the backup's settings. A half-done upgrade is undone. A damaged file is refused
// before anything changes.
func (c *Cluster) Restore(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return config.Problems{{Setting: "backup", Message: err.Error()}}
	}
	defer file.Close()
	saved, err := backup.Read(file, path, io.Discard)
	if err != nil {
		return config.Problems{{Setting: "backup", Message: err.Error()}}
	}
	if _, err = c.Settings(ctx); isNotFound(err) {
		err = New(c.specFromBackup(saved), c.options).Up(ctx)
	}
	if err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	entry, err := restoreOperation.on(ctx, c, c.kubeconfigs(), stream.IO{Stdin: file})
	if err != nil {
		return err
	}
	return c.publish(ctx, entry)
}

func (c *Cluster) specFromBackup(saved *state.State) config.Spec {
	spec := saved.Spec
	// The folders may be gone; the backup holds their content.
	spec.Addons.Dirs = nil
	if spec.Name != c.spec.Name {
		spec = renamed(spec, c.spec.Name)
	}
	if spec.Provider == config.ProviderGCE {
		spec.GCE.Project = cmp.Or(c.spec.GCE.Project, spec.GCE.Project)
	}
	return spec
}

// renamed returns the settings of a copy that can run beside the original.
func renamed(spec config.Spec, name string) config.Spec {
	spec.Name, spec.Local.APIPort, spec.Local.Ports = name, 0, nil
	if spec.Provider == config.ProviderGCE {
		spec.Prefix, spec.GCE.ClusterName = name, ""
	}
	return spec
}

var restoreOperation = define("restore", changes, (*session).restore)

// restore stages the snapshot on every master. Saving the state then decides the restore: each master takes its
// copy up at its next boot, whoever causes that.
func (s *session) restore(ctx context.Context, kubeconfigs []string, streams stream.IO) (entry adminEntry, err error) {
	var saved *state.State
	snapshot, err := s.spool(func(file io.Writer) (err error) {
		saved, err = backup.Read(streams.Stdin, "the backup", file)
		return err
	})
	if err != nil {
		return entry, err
	}
	defer snapshot.Close()
	if problems := checkRestorable(saved, s.state); problems != nil {
		return entry, problems
	}
	// No cluster writes a million times a second, so this is past every revision that a watcher has seen.
	revision := time.Now().UnixMicro()
	err = s.run(ctx, append(s.bootSteps(), step{"Stage the backup", func(ctx context.Context) error {
		if err := s.apply(ctx, s.masters()...); err != nil {
			return err
		}
		return s.onAgents(ctx, s.masters(), func(_ cloud.Machine, agent *agentapi.Client) error {
			return agent.StageRestore(ctx, revision, snapshot.reader())
		})
	}})...)
	if err != nil {
		return entry, err
	}
	s.takeFromBackup(saved, revision)
	s.rememberKubeconfigs(kubeconfigs)
	if err := s.save(ctx); err != nil {
		return entry, err
	}
	err = s.converge(ctx)
	return s.adminEntry(), err
}

func (s *session) takeFromBackup(saved *state.State, revision int64) {
	st := s.state
	roots := &pki.Roots{Authorities: maps.Clone(saved.Roots.Authorities), ServiceAccountKey: saved.Roots.ServiceAccountKey}
	// The machines stay, and so does the authority by which they know their driver.
	roots.Authorities[pki.Agent] = st.Roots.Authorities[pki.Agent]
	st.Roots, st.RestoreRevision, st.NeedsReboot, st.Previous = roots, revision, true, nil
	// A half-done upgrade is given up: it would keep the restore out of the machines' metadata.
	st.Upgrade = nil
	st.Founders, st.Addons = st.Spec.Masters.Count, saved.Addons
	if st.Spec.Addons.Dirs == nil {
		st.Spec.Addons.Dirs = saved.Spec.Addons.Dirs
	}
	st.Spec.APIServer.EncryptionConfig = cmp.Or(saved.Spec.APIServer.EncryptionConfig, st.Spec.APIServer.EncryptionConfig)
}

func checkRestorable(saved, current *state.State) (problems config.Problems) {
	refuse := func(setting, was, is string) {
		problems = append(problems, config.Problem{Setting: setting, Message: fmt.Sprintf(
			"is %s in the backup and %s in the cluster: run kube-up down first, or restore under a new --name", was, is)})
	}
	was, is := saved.Spec.Network, current.Spec.Network
	if was.ServiceRange != is.ServiceRange {
		refuse("network.serviceRange", was.ServiceRange, is.ServiceRange)
	}
	if was.PodRange != is.PodRange {
		refuse("network.podRange", was.PodRange, is.PodRange)
	}
	if saved.Spec.Provider != current.Spec.Provider {
		refuse("provider", saved.Spec.Provider, current.Spec.Provider)
	}
	if checkSkew(saved.Release.Kubernetes, current.Release.Kubernetes) != nil {
		refuse("kubernetes", saved.Release.Kubernetes, current.Release.Kubernetes)
	}
	return problems
}

func (s *session) stopForRestore(ctx context.Context) error {
	if err := s.provider.Stop(ctx); err != nil {
		return err
	}
	s.forgetAgents()
	s.state.NeedsReboot = false
	return s.save(ctx)
}
