//go:build linux

package agent

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

func storeIn(t *testing.T, data []byte) (dir, path string) {
	dir = t.TempDir()
	path = filepath.Join(dir, "agent.json")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir, path
}

// holds reports whether whole has every value of part.
func holds(whole, part any) bool {
	fields, ok := part.(map[string]any)
	if !ok {
		return reflect.DeepEqual(whole, part)
	}
	others, _ := whole.(map[string]any)
	for name, value := range fields {
		if !holds(others[name], value) {
			return false
		}
	}
	return true
}

func TestRecordedStoresOpenWhole(t *testing.T) {
	recordings, _ := filepath.Glob("testdata/format*/*.json")
	if len(recordings) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, recording := range recordings {
		data := must(os.ReadFile(recording))
		var recorded stored
		var before, after any
		if err := errors.Join(json.Unmarshal(data, &recorded), json.Unmarshal(data, &before)); err != nil {
			t.Fatal(err)
		}
		dir, _ := storeIn(t, data)
		opened, err := openStore(dir, nodeconfig.NodeConfig{ClusterID: recorded.Config.ClusterID})
		if err == nil {
			err = json.Unmarshal(must(json.Marshal(opened.get())), &after)
		}
		if err != nil || !holds(after, before) {
			t.Errorf("%s does not open whole: %v", recording, err)
		}
	}
}

func TestNewerStoreIsRefusedUntouched(t *testing.T) {
	const newer = `{"version": 2, "key": ["another shape"]}`
	dir, path := storeIn(t, []byte(newer))
	if _, err := openStore(dir, nodeconfig.NodeConfig{}); !errors.Is(err, files.ErrNewerFormat) {
		t.Errorf("the error is %v", err)
	}
	if got := string(must(os.ReadFile(path))); got != newer {
		t.Errorf("the file now holds %s", got)
	}
}
