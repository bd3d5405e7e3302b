//go:build linux

package agent

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

const storeVersion = 1

// stored is what an agent keeps across reboots.
type stored struct {
	Version int `json:"version"`
	// Key is the agent's own, which drivers pin and which proves to a master that a second join is the same machine's.
	Key     pki.KeyPair           `json:"key"`
	Config  nodeconfig.NodeConfig `json:"config"`
	Secrets render.Secrets        `json:"secrets"`
	// CertificateEpoch and ClusterCA are those of the config under which the certificates were issued.
	CertificateEpoch int    `json:"certificateEpoch,omitempty"`
	ClusterCA        string `json:"clusterCA,omitempty"`
	// Written lists the files of the last round, so that the next can remove what it no longer renders.
	Written []string `json:"written,omitempty"`
	// FoundEtcd is the membership with which a founder began. It is kept so that etcd need not restart when masters go.
	FoundEtcd []string `json:"foundEtcd,omitempty"`
	// JoinEtcd is the membership that a later master found, and EtcdVoter whether it has been promoted since.
	JoinEtcd  []string `json:"joinEtcd,omitempty"`
	EtcdVoter bool     `json:"etcdVoter,omitempty"`
	// EtcdStarted is set once every instance has had data. From then on, an empty one has lost it.
	EtcdStarted bool `json:"etcdStarted,omitempty"`
	// EtcdRemoved is set from a driver's word that this master is no member, until its data is set aside.
	EtcdRemoved bool `json:"etcdRemoved,omitempty"`
	// LacksImages is set on a master that joined, until it has copied the loaded images.
	LacksImages bool     `json:"lacksImages,omitempty"`
	PodRange    podRange `json:"podRange,omitzero"`
}

type store struct {
	path string
	mu   sync.Mutex
	data stored
}

// openStore reads the agent's store, and takes the config from metadata unless the stored one is newer.
func openStore(dir string, fromMetadata nodeconfig.NodeConfig) (*store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &store{path: filepath.Join(dir, "agent.json")}
	if err := files.ReadVersioned(s.path, storeVersion, &s.data); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	key := s.data.Key
	if key.Key == "" {
		var err error
		if key, err = pki.SelfSigned(pki.Identity{CommonName: "kube-up-agent", Client: true, Server: true}, time.Now()); err != nil {
			return nil, err
		}
	}
	return s, s.change(func(data *stored) {
		data.Version, data.Key = storeVersion, key
		if fromMetadata.Generation > data.Config.Generation || fromMetadata.ClusterID != data.Config.ClusterID {
			data.Config = fromMetadata
		}
	})
}

// get returns the stored values. Their maps and slices are replaced, never edited.
func (s *store) get() stored {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data
}

func (s *store) change(edit func(*stored)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.data
	next.Secrets.Certificates = maps.Clone(next.Secrets.Certificates)
	edit(&next)
	if reflect.DeepEqual(next, s.data) {
		return nil
	}
	if err := files.WriteJSON(s.path, next); err != nil {
		return err
	}
	s.data = next
	return nil
}
