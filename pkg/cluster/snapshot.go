package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver/elevate"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	snapshotVersion = 1
	snapshotFile    = "snapshot.json"
)

// Snapshot is a copy of a whole local cluster.
type Snapshot struct {
	Name string `json:"name"`
	// Cluster is the name of the original, and is empty if the snapshot is unfinished, damaged or of a newer format.
	Cluster    string    `json:"cluster"`
	Kubernetes string    `json:"kubernetes"`
	Machines   int       `json:"machines"`
	Created    time.Time `json:"created,omitzero"`
}

type snapshotHeader struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
}

// Snapshot copies a local cluster, with its objects, images and volumes, under a name. The machines are paused
// meanwhile. An existing snapshot is not replaced.
func (c *Cluster) Snapshot(ctx context.Context, name string) error {
	if err := checkName("snapshot", name); err != nil {
		return err
	}
	_, err := snapshotOperation.on(ctx, c, name, stream.IO{})
	return err
}

var snapshotOperation = define("snapshot", changes, (*session).snapshot)

func (s *session) snapshot(ctx context.Context, name string, _ stream.IO) (none, error) {
	if err := s.needLocal("snapshot"); err != nil {
		return none{}, err
	}
	if !s.state.Usable || s.state.Upgrade != nil || s.state.NeedsReboot {
		return none{}, errors.New("the cluster is in the middle of an operation: run that again first")
	}
	dir := s.Home.Snapshot(name)
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return none{}, err
	}
	defer unlock()
	if dir.Exists() && !dir.Discarded() && !dir.Empty() {
		return none{}, config.Problems{{Setting: "snapshot", Message: fmt.Sprintf("%s exists: choose another name, or run kube-up snapshot delete %s", name, name)}}
	}
	return none{}, s.run(ctx, step{"Copy the cluster", func(ctx context.Context) error {
		data, err := s.state.Encode()
		if err = errors.Join(err, dir.Remove(), dir.Discard()); err != nil {
			return err
		}
		if err = s.local.Snapshot(ctx, dir.ProviderDir()); err == nil {
			err = errors.Join(dir.Save(data), files.WriteJSON(dir.Path(snapshotFile), snapshotHeader{snapshotVersion, time.Now().UTC().Truncate(time.Second)}))
		}
		if err != nil {
			return errors.Join(err, dir.Remove())
		}
		return dir.Keep()
	}})
}

func loadSnapshot(dir state.Dir) (header snapshotHeader, st *state.State, err error) {
	if !dir.Exists() || dir.Discarded() {
		return header, nil, &state.NotFoundError{Message: fmt.Sprintf("there is no snapshot named %s: see kube-up snapshot list", dir.Name())}
	}
	// A later format's other fields may not decode.
	err = files.ReadJSON(dir.Path(snapshotFile), &header)
	if header.Version > snapshotVersion {
		return header, nil, &state.NewerError{Source: "snapshot " + dir.Name(), Version: header.Version}
	}
	if err != nil {
		return header, nil, err
	}
	if st, err = dir.Load(); err == nil {
		err = newLocal(dir).CheckFormat()
	}
	return header, st, err
}

// Clone makes this cluster as a stopped copy of a snapshot, for Start or Up to bring up. The copy is independent,
// but has the original's keys and Node names, and none of its fixed host ports. Cloning again changes nothing.
func (c *Cluster) Clone(ctx context.Context, snapshot string) error {
	if err := checkName("from", snapshot); err != nil {
		return err
	}
	_, err := cloneOperation.on(ctx, c, snapshot, stream.IO{})
	return err
}

var cloneOperation = define("clone", creates, (*session).clone)

func (s *session) clone(ctx context.Context, snapshot string, _ stream.IO) (none, error) {
	if err := errors.Join(s.needLocal("--from"), s.clearLeftovers(ctx)); err != nil {
		return none{}, err
	}
	if s.state != nil {
		if s.state.Snapshot == snapshot {
			return none{}, nil
		}
		return none{}, config.Problems{{Setting: "name", Message: fmt.Sprintf("cluster %s exists: choose another --name for the clone", s.Spec.Name)}}
	}
	source := s.Home.Snapshot(snapshot)
	unlock, err := source.Lock(ctx)
	if err != nil {
		return none{}, err
	}
	defer unlock()
	_, st, err := loadSnapshot(source)
	if isNotFound(err) {
		return none{}, config.Problems{{Setting: "from", Message: err.Error()}}
	} else if err != nil {
		return none{}, err
	}
	if len(st.Spec.Local.Ports) > 0 {
		progress.Warnf(ctx, "the clone has none of the original's local.ports: give it its own with --config")
	}
	st.Spec = renamed(st.Spec, s.Spec.Name)
	if err := st.Spec.Resolve(); err != nil {
		return none{}, err
	}
	st.Snapshot, st.Created, st.Context, st.Kubeconfigs, st.Network.Server = snapshot, time.Now().UTC().Truncate(time.Second), "", nil, ""
	return none{}, s.run(ctx, step{"Copy snapshot " + snapshot, func(ctx context.Context) error {
		if err := s.dir().Discard(); err != nil {
			return err
		}
		if err := s.local.Clone(ctx, source.ProviderDir()); err != nil {
			return err
		}
		s.state = st
		if err := s.save(ctx); err != nil {
			return err
		}
		return s.dir().Keep()
	}})
}

// Snapshots lists this computer's snapshots.
func Snapshots(ctx context.Context) ([]Snapshot, error) {
	home, err := state.HomeFor(config.ProviderLocal)
	if err != nil {
		return nil, err
	}
	dirs, err := home.Snapshots()
	if err != nil {
		return nil, err
	}
	return snapshotsOperation.Call(ctx, anyClosed(dirs), dirs, stream.IO{})
}

var snapshotsOperation = elevate.Define("snapshots", func(_ context.Context, dirs []state.Dir, _ stream.IO) ([]Snapshot, error) {
	list := []Snapshot{}
	for _, dir := range dirs {
		snapshot := Snapshot{Name: dir.Name()}
		if header, st, err := loadSnapshot(dir); err == nil {
			snapshot.Cluster, snapshot.Kubernetes, snapshot.Created = st.Spec.Name, st.Release.Kubernetes, header.Created
			snapshot.Machines = st.Spec.Masters.Count + st.Spec.Workers()
		}
		list = append(list, snapshot)
	}
	return list, nil
})

// DeleteSnapshot removes a snapshot, and reports whether there was one. Its clones are not affected.
func DeleteSnapshot(ctx context.Context, name string) (found bool, err error) {
	if err := checkName("snapshot", name); err != nil {
		return false, err
	}
	home, err := state.HomeFor(config.ProviderLocal)
	if err != nil || !home.Snapshot(name).Exists() {
		return false, err
	}
	return deleteSnapshotOperation.Call(ctx, true, home.Snapshot(name), stream.IO{})
}

var deleteSnapshotOperation = elevate.Define("delete-snapshot", func(ctx context.Context, dir state.Dir, _ stream.IO) (bool, error) {
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if _, _, err := loadSnapshot(dir); errors.As(err, new(*state.NewerError)) {
		return true, err
	}
	if err := newLocal(dir).CheckFormat(); err != nil {
		return true, err
	}
	_ = dir.Discard()
	return true, dir.Remove()
})
