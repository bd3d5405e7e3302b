package ccm

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for line, want := range map[string][]string{
		"": nil,
		"--controllers=*,-gkenetworkparamset,-service-lb-controller --allocate-node-cidrs=true " +
			"--cidr-allocator-type=CloudAllocator --configure-cloud-routes=false --cluster-cidr=10.64.0.0/14 " +
			"--concurrent-service-syncs=5 --min-resync-period=3m": nil,
		"--allocate-node-cidrs --cluster-cidr 10.64.0.0/14 --node-cidr-mask-size=26 --service-cluster-ip-range=10.0.0.0/16": nil,
		"--allocate-node-cidrs --cidr-allocator-type=Other --controllers=*,-nodeipam,-route":                                nil,

		"--controllers=*,-nope":                                               {`"nope"`},
		"--controllers=gkenetworkparamset --cloud-provider=gce":               {"--cloud-provider", "only on GCE"},
		"--allocate-node-cidrs --cidr-allocator-type=Other":                   {"--cidr-allocator-type"},
		"--allocate-node-cidrs --cluster-cidr=10.64.0.0/25":                   {"--node-cidr-mask-size"},
		"--allocate-node-cidrs --cluster-cidr=x --service-cluster-ip-range=y": {"--cluster-cidr", "--service-cluster-ip-range"},
		"--logging-format=json":                                               {"--logging-format"},
	} {
		m, err := newManager(nil)
		if err == nil {
			err = m.command.ParseFlags(strings.Fields("--cloud-provider=local " + line))
		}
		if err != nil {
			t.Fatal(err)
		}
		got := m.validate()
		if len(got) != len(want) {
			t.Errorf("%s: got %v, want %q", line, got, want)
			continue
		}
		for i, problem := range got {
			if !strings.Contains(problem.Error(), want[i]) {
				t.Errorf("%s: %q does not mention %s", line, problem, want[i])
			}
		}
	}
}
