package flagcheck

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func FuzzErrorText(f *testing.F) {
	for _, seed := range []string{`E0101 "command failed" err="[a, b]"`, "\"command failed\" err=<\n\ta\n >", "Error: a", `{"err": "a"}`, "Flag --a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		// A program that failed must never pass for one with no complaint.
		if len(splitComplaints(errorText(output, errors.New("exit status 1")))) == 0 {
			t.Error("there is no complaint")
		}
	})
}

func FuzzSplit(f *testing.F) {
	f.Add("--feature_gates=A=true,,B=false|--v|3|--controllers=*,-a")
	f.Fuzz(func(t *testing.T, line string) {
		items := split("setting", strings.Split(line, "|"))
		if again := split("setting", words(items)); !slices.Equal(again, items) {
			t.Errorf("%v splits further into %v", items, again)
		}
	})
}
