package kubeversion

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPinsAreConsecutiveMinorsWithDates(t *testing.T) {
	pins := Pins()
	for i, pin := range pins {
		if _, err := time.Parse(time.DateOnly, pin.EndOfLife); err != nil {
			t.Errorf("%s: %v", pin.Version, err)
		}
		if i > 0 && (pin.Minor() != pins[i-1].Minor()-1 || pin.EndOfLife >= pins[i-1].EndOfLife) {
			t.Errorf("%v does not precede %v", pin, pins[i-1])
		}
	}
	if Baseline() == "" {
		t.Error("no pin is on conda-forge")
	}
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"default":                {},
		"1.37":                   {"release/stable-1.37", 37, true},
		"v1.40":                  {"release/stable-1.40", 40, true},
		"stable":                 {Marker: "release/stable"},
		"stable-1":               {Marker: "release/stable-1"},
		"latest":                 {Marker: "release/latest"},
		"stable-1.36":            {Marker: "release/stable-1.36", Minor: 36},
		"release/latest-1.9.txt": {Marker: "release/latest-1.9", Minor: 9},
		"ci/latest":              {Marker: "ci/latest"},
		"ci/latest-1.37":         {Marker: "ci/latest-1.37", Minor: 37},
		"ci/k8s-stable1":         {Marker: "ci/k8s-stable1"},
	} {
		if got, ok := ParseName(text); !ok || got != want {
			t.Errorf("%s: got %+v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "1", "1.37.2", "1.037", "2.0", "1.37 ", "./stable", "release/bin", "ci/../latest", "stable-1.36.3", "/ci/latest"} {
		if got, ok := ParseName(text); ok {
			t.Errorf("%q is taken for %+v", text, got)
		}
	}
}

func TestEndOfLife(t *testing.T) {
	pins := Pins()
	newest, oldest := pins[0], pins[len(pins)-1]
	dayAfter := func(pin Pin) time.Time {
		last, _ := time.Parse(time.DateOnly, pin.EndOfLife)
		return last.AddDate(0, 0, 1)
	}
	for _, test := range []struct {
		version string
		exists  bool
		now     time.Time
		want    string
	}{
		{oldest.Version, false, dayAfter(oldest).Add(-time.Second), ""},
		{oldest.Version, false, dayAfter(oldest), fmt.Sprintf("end of life (%s): --kubernetes 1.%d ", oldest.EndOfLife, newest.Minor())},
		{oldest.Version, true, dayAfter(oldest), fmt.Sprintf("upgrade --kubernetes 1.%d ", oldest.Minor()+1)},
		{"1.32.1", false, dayAfter(oldest), "1.32 is past its end of life: --kubernetes"},
		{newest.Version, false, dayAfter(oldest), ""},
		{newest.Version, false, dayAfter(newest), "--kubernetes stable"},
		{"1.99.0-alpha.1+abc", false, dayAfter(newest), ""},
	} {
		if got := EndOfLife(test.version, test.exists, test.now); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
