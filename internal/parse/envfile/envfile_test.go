package envfile

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		`A=--a=1 --b="c d"`:            `--a=1 --b="c d"`,
		`A=a#b # note`:                 `a#b`,
		`A=--a="b #c" # it's a note`:   `--a="b #c"`,
		`A= # nothing`:                 ``,
		`A=it's \d+ $HOME`:             `it's \d+ $HOME`,
		`A=Intel\ Ice\ Lake`:           `Intel Ice Lake`,
		"A=--a \\\n--b":                `--a --b`,
		"\texport  A = 'a b' # note":   `a b`,
		`A='it'"'"'s'`:                 `it's`,
		`declare -x A="\"a\" \$b \d";`: `"a" $b \d`,
		"A=\"$(id) `id`\"":             "$(id) `id`",
		"A='a\n# b\nB=c'":              "a\n# b\nB=c",
		`A=$'a\n\'b\'\x41'`:            "a\n'b'A",
		"A=1\nunset A":                 ``,
	} {
		variables, mistakes := Parse(text + "\nZ=z")
		last := Variable{"Z", "z", strings.Count(text, "\n") + 2}
		if n := len(variables); len(mistakes) > 0 || n < 2 || variables[n-2].Name != "A" || variables[n-2].Value != want || variables[n-1] != last {
			t.Errorf("%q: got %v and %v, want %q", text, variables, mistakes, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, says := range map[string]string{
		`A='open`: "never closed", `A="a" b`: "after its closing quote", `source other.env`: "NAME=value", `A: b`: "NAME=value",
		`1A=b`: "NAME=value", `A=“b”`: "typographic",
	} {
		variables, mistakes := Parse("\n" + text + "\nZ=z")
		if len(mistakes) != 1 || mistakes[0].Line != 2 || !strings.Contains(mistakes[0].Message, says) || !slices.Equal(variables, []Variable{{"Z", "z", 3}}) {
			t.Errorf("%q: got %v and %v", text, variables, mistakes)
		}
	}
}

func TestKubeEnv(t *testing.T) {
	got, mistakes, err := ParseKubeEnv("# note\nA:  'it''s'\nB: 2001\nC: |\n  x: 'y'\nD: 'a: 1\nb:\n  - ''c''\n'\nE: 'folded\n  line'\nA: ''\nF: [a]\n")
	want := []Variable{{"A", "it's", 2}, {"B", "2001", 3}, {"C", "x: 'y'\n", 4}, {"D", "a: 1\nb:\n  - 'c'\n", 6}, {"E", "folded line", 10}, {"A", "", 12}}
	if err != nil || !slices.Equal(got, want) || len(mistakes) != 1 || mistakes[0].Name != "F" {
		t.Errorf("got %v, %v and %v", got, mistakes, err)
	}
	if _, _, err := ParseKubeEnv("A=b\n"); err == nil {
		t.Error("an env file passed for a kube-env")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"A=b # c\n", "export A='b'\"c\"$'\\n'\\ ", "A=\\", "unset A", "A='"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Parse(text)
		got, mistakes := Parse("A='" + strings.ReplaceAll(text, "'", `'\''`) + "'\n")
		if len(mistakes) > 0 || !slices.Equal(got, []Variable{{"A", text, 1}}) {
			t.Errorf("quoting %q gave %v and %v", text, got, mistakes)
		}
	})
}

func FuzzParseKubeEnv(f *testing.F) {
	for _, seed := range []string{"A: 'b''\nc'\n", "A: |\n\nB: 1", "A: &a b\nC: *a", "A: '"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = ParseKubeEnv(text)
		value := text + "\nend"
		got, _, err := ParseKubeEnv("A: '" + strings.ReplaceAll(value, "'", "''") + "'\n")
		if utf8.ValidString(text) && (err != nil || !slices.Equal(got, []Variable{{"A", value, 1}})) {
			t.Errorf("quoting %q gave %v and %v", value, got, err)
		}
	})
}
