package gceseries

import (
	"fmt"
	"testing"
)

func TestDefaults(t *testing.T) {
	const hyperdisks = Hyperdisk + " " + Hyperdisk + " " + Hyperdisk
	for machineType, want := range map[string]string{
		"custom-2-4096":         "amd64 pd-standard pd-ssd pd-balanced",
		"t2a-standard-2":        "arm64 pd-standard pd-ssd pd-balanced",
		"g2-standard-4":         "amd64 pd-balanced pd-ssd pd-balanced",
		"h3-standard-88":        "amd64 pd-balanced pd-balanced pd-balanced",
		"c3-standard-192-metal": "amd64 " + hyperdisks,
		"a3-ultragpu-8g":        "amd64 " + hyperdisks,
		"c4a-standard-2":        "arm64 " + hyperdisks,
		"n7-custom-2-4096":      "amd64 " + hyperdisks,
	} {
		s := Of(machineType)
		if got := fmt.Sprintf("%s %s %s %s", s.Architecture(), s.BootDisk(), s.EtcdDisk(), s.VolumeDisk()); got != want {
			t.Errorf("%s: got %s, want %s", machineType, got, want)
		}
	}
}
