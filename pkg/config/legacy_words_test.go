package config

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitFlags(t *testing.T) {
	for text, want := range map[string][]string{
		"  ":                            nil,
		" --a  --b=1\n\t--c= --d":       {"--a", "--b=1", "--c=", "--d"},
		"-v 4 --offset -1 -v=2":         {"--v=4", "--offset=-1", "--v=2"},
		`--origins=["http://*"] --b`:    {`--origins=["http://*"]`, "--b"},
		`--a=it's --b=@&\#$(id),`:       {"--a=it's", `--b=@&\#$(id),`},
		"--a=b  c\nd --e":               {"--a=b  c\nd", "--e"},
		`--a="b --c" --d 'e' '--f=g h'`: {"--a=b --c", "--d=e", "--f=g h"},
		`--a="b","c"`:                   {`--a="b","c"`},
	} {
		if got, err := splitFlags(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	if _, err := splitFlags("v=4 --a"); err == nil {
		t.Error("a word without dashes passed for a flag")
	}
}

func FuzzSplitFlags(f *testing.F) {
	for _, seed := range []string{"--a=b c -d", `'--a' "-b`, `--a="`, "--"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		flags, err := splitFlags(text)
		kept := func(text string) string {
			return strings.Join(strings.Fields(strings.NewReplacer("-", " ", "=", " ", `"`, " ", "'", " ").Replace(text)), "")
		}
		if err == nil && kept(strings.Join(flags, " ")) != kept(text) {
			t.Errorf("%q lost or gained text: %q", text, flags)
		}
	})
}
