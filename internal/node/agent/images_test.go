//go:build linux

package agent

import (
	"maps"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// A worker that syncs now and then must end with the last archive loaded for each tag, from those that the master kept.
func TestWorkerFollowsAnyOrderOfLoads(t *testing.T) {
	archives := []agentapi.Image{
		{SHA256: "both", Tags: []string{"a", "b"}}, {SHA256: "a1", Tags: []string{"a"}},
		{SHA256: "a2", Tags: []string{"a"}}, {SHA256: "bc", Tags: []string{"b", "c"}},
	}
	master, worker := &imageStore{dir: t.TempDir()}, &imageStore{dir: t.TempDir()}
	loaded, imported := map[string]string{}, map[string]string{}
	add := func(store *imageStore, tags map[string]string, archive agentapi.Image) {
		expect(t, "writing", os.WriteFile(store.archivePath(archive.SHA256), nil, 0o600), "")
		expect(t, "recording", store.record(archive), "")
		for _, tag := range archive.Tags {
			tags[tag] = archive.SHA256
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		for range 1 + random.IntN(2) {
			add(master, loaded, archives[random.IntN(len(archives))])
		}
		wanted := must(master.list())
		for _, archive := range missingImages(must(worker.list()), wanted) {
			must(os.Stat(master.archivePath(archive.SHA256)))
			add(worker, imported, archive)
		}
		if !maps.Equal(imported, loaded) || missingImages(must(worker.list()), wanted) != nil {
			t.Fatalf("the worker has %v, not %v", imported, loaded)
		}
		if kept := must(os.ReadDir(master.dir)); len(kept) != len(wanted)+1 || len(wanted) > len(loaded) {
			t.Fatalf("the master keeps %v for %v", kept, wanted)
		}
	}
}
