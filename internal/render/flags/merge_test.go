package flags

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	generated := Generated{
		Defaults: map[string]string{"v": "2", "controllers": "*,ours", "feature-gates": "A=true,B=true", "register-with-taints": "a=:NoSchedule", "empty": ""},
		Fixed:    map[string]string{"port": "443", "absent": ""},
	}
	for _, test := range []struct{ name, first, second, flag, want, warning string }{
		{name: "default", flag: "v", want: "--v=2"},
		{name: "empty default", flag: "empty"},
		{name: "replace", first: "--v=4", flag: "v", want: "--v=4"},
		{name: "separate value", first: "-v 4", flag: "v", want: "--v=4"},
		{name: "negative value", first: "--oom_score -9", flag: "oom-score", want: "--oom-score=-9"},
		{name: "bare", first: "--profiling --v=1", flag: "profiling", want: "--profiling"},
		{name: "repeats", first: "--issuer=b --issuer=a", flag: "issuer", want: "--issuer=b --issuer=a"},
		{name: "list", first: "--controllers=*, --controllers=-x", flag: "controllers", want: "--controllers=*,-x"},
		{name: "keys", first: "--feature-gates=B=false,", second: "--feature-gates=C=true", flag: "feature-gates", want: "--feature-gates=A=true,B=false,C=true"},
		{name: "no keys", first: "--node-labels=,", flag: "node-labels"},
		{name: "taints", first: "--register-with-taints=a=:NoSchedule,a=:NoExecute", flag: "register-with-taints", want: "--register-with-taints=a=:NoSchedule,a=:NoExecute"},
		{name: "refused", first: "--port=1", flag: "port", want: "--port=443", warning: "first: --port is ignored"},
		{name: "refused and absent", second: "--absent=1", flag: "absent", warning: "second: --absent is ignored"},
		{name: "same as fixed", first: "--port=443", flag: "port", want: "--port=443"},
		{name: "overridden", first: "--v=3", second: "--v=4", flag: "v", want: "--v=4", warning: "first: --v is overridden by second"},
	} {
		t.Run(test.name, func(t *testing.T) {
			merged, warnings := Merge(generated, Layer{"first", strings.Fields(test.first)}, Layer{"second", strings.Fields(test.second)})
			if got := strings.Join(merged.named(test.flag).Words(), " "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if got := strings.Join(warnings, "\n"); !strings.HasPrefix(got, test.warning) || test.warning == "" && got != "" {
				t.Errorf("warned %q, want %q", got, test.warning)
			}
		})
	}
}

func TestMergeProperties(t *testing.T) {
	values := []string{"", "1", "a b", `["http://*"]`, "x=y,z", "@&\\#", "$(HOME)", "two\nlines", "--v"}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		generated := Generated{Defaults: map[string]string{"a": "ours", "b": "ours"}, Fixed: map[string]string{"c": "fixed"}}
		want := map[string][]string{"a": {"--a=ours"}, "b": {"--b=ours"}}
		gates := map[string]bool{}
		layers := make([]Layer, random.IntN(4))
		for i := range layers {
			given := map[string][]string{}
			for range random.IntN(6) {
				name, gate, on := string(rune('a'+random.IntN(5))), string(rune('A'+random.IntN(3))), random.IntN(2) == 0
				word := "--" + name + "=" + values[random.IntN(len(values))]
				layers[i].Words = append(layers[i].Words, word, fmt.Sprintf("--feature-gates=%s=%t", gate, on))
				given[name] = append(given[name], word)
				want[name], gates[gate] = given[name], on
			}
		}
		want["c"] = []string{"--c=fixed"}

		merged, _ := Merge(generated, layers...)
		plain := slices.Concat(want["a"], want["b"], want["c"], want["d"], want["e"])
		if got := merged.Words(); len(got) != len(plain)+min(len(gates), 1) || !slices.Equal(got[:len(plain)], plain) {
			t.Fatalf("seed %d: got %q, want %q and then the gates", seed, got, plain)
		}
		list, _ := merged.Get("feature-gates")
		if got := strings.Join(slices.Sorted(strings.SplitSeq(list, ",")), ","); got != Pairs(gates) {
			t.Fatalf("seed %d: gates are %q, want %q", seed, got, Pairs(gates))
		}
		if again, warnings := Merge(generated, Layer{Words: merged.Words()}); !slices.Equal(again, merged) || warnings != nil {
			t.Fatalf("seed %d: merging %v again gave %v and warned %q", seed, merged, again, warnings)
		}
	}
}
