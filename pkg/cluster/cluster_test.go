package cluster

import (
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/pace"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestCallersHalfFollowsTheTimeout(t *testing.T) {
	t.Setenv("KUBE_UP_HOME", t.TempDir())
	for provider, want := range map[string]int{"": 12, config.ProviderGCE: 2} {
		c := New(config.Spec{Name: "slow", Provider: provider}, Options{Timeout: time.Hour})
		if got := pace.Factor(c.withOptions(t.Context())); got != want {
			t.Errorf("an hour gives provider %q the pace %d, not %d", provider, got, want)
		}
	}
}
