package gce

import (
	"strings"
	"testing"
)

func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"https://host/compute/v1/projects/p/zones/z/instances/a", "projects/p/global/networks/n", "projects/p/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, link string) {
		if r := parseRef(link); r != (ref{}) && (!strings.HasSuffix(link, "/"+string(r.kind)+"/"+r.name) || !strings.Contains(link, "projects/"+r.project+"/")) {
			t.Errorf("got %#v", r)
		}
	})
}
