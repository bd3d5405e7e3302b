package driver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// record is what a caller may know of a cluster's state: all that the user gave, and no key.
type record struct {
	Spec          config.Spec
	Addons, Files map[string][]byte
	Release       state.Release
	Revision      string
}

func recordOf(st *state.State) record {
	return record{Spec: st.Spec, Addons: st.Addons, Files: st.Files, Release: st.Release, Revision: revisionOf(st)}
}

// revisionOf changes with what an edit is applied to, and with the cluster behind the name.
func revisionOf(st *state.State) string { return digest(st.ID, st.Spec, st.Addons, st.Files) }

// digest hashes plain data, whose encoding cannot fail.
func digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil))
}

// recordOrNil turns a cluster that does not exist into no record.
func recordOrNil(found record, err error) (*record, error) {
	if isNotFound(err) {
		return nil, nil
	}
	return &found, err
}

// isStale reports whether the cluster has been changed, made or removed since the caller read its settings.
func (s *session) isStale(w wanted) bool {
	current := ""
	if s.state != nil && !s.halfRemoved() {
		current = revisionOf(s.state)
	}
	return w.Revision != nil && *w.Revision != current
}

var settingsOperation = define("settings", reads, func(s *session, _ context.Context, _ none, _ stream.IO) (record, error) {
	return recordOf(s.state), nil
})

// Settings returns the stored settings of an existing cluster.
func (c *Cluster) Settings(ctx context.Context) (config.Spec, error) {
	stored, err := settingsOperation.on(ctx, c, none{}, stream.IO{})
	return stored.Spec, err
}
