package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func wantInContainerdConfig(t *testing.T, input Input, line string) {
	t.Helper()
	if text := string(content(rendered(t, input), ContainerdConfigPath)); !strings.Contains(text, line+"\n") {
		t.Errorf("want %q in:\n%s", line, text)
	}
}

func TestContainerdGetsAConfigThatItReads(t *testing.T) {
	for program, want := range map[string]string{"2.2.10": "version = 3", "2.3.7": "version = 4"} {
		input := inputFor(t, config.DefaultPool, "")
		input.Config.Programs = []nodeconfig.Program{{Name: "containerd", Version: program}}
		wantInContainerdConfig(t, input, want)
	}
}

func TestPodsGetTheirOOMScoreWhereTheHostAllows(t *testing.T) {
	for _, kept := range []*int32{nil, new(int32(0))} {
		input := inputFor(t, config.DefaultPool, "")
		input.Machine.KeptOOMScore = kept
		wantInContainerdConfig(t, input, fmt.Sprint("restrict_oom_score_adj = ", kept != nil))
	}
}

func TestComponentsAskForNoOOMScoreThatTheHostRefuses(t *testing.T) {
	input := inputFor(t, config.DefaultPool, "")
	input.Machine.KeptOOMScore = new(int32(100))
	out := rendered(t, input)
	if text := string(content(out, kubeletConfigPath)); !strings.Contains(text, "oomScoreAdj: 100\n") {
		t.Errorf("the kubelet's config is:\n%s", text)
	}
	if score, _ := podFlags(staticPods(t, out)[kubeProxyName]).Get("oom-score-adj"); score != "100" {
		t.Errorf("kube-proxy asks for %q", score)
	}
}
