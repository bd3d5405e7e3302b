package flags

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"--a=b|--c|d|--e", "-v|-1|--x_y==", "word|--||-", "--_0|--_a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		list := Parse(strings.Split(line, "|"))
		if again := Parse(list.Words()); !slices.Equal(again, list) {
			t.Errorf("%#v reads back as %#v", list, again)
		}
	})
}
