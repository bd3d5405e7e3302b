package ccm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/cloud-provider/app"
	managerapp "k8s.io/controller-manager/app"
)

// validate checks the parsed flags.
func (m *manager) validate() []error {
	var problems []error
	var aggregate utilerrors.Aggregate
	if errors.As(m.options.Validate(app.ControllerNames(m.controllers()), nil, aliases(), nil, nil), &aggregate) {
		problems = aggregate.Errors()
	}
	shared := m.options.KubeCloudShared
	if name := shared.CloudProvider.Name; name != providerName && name != "" {
		problems = append(problems, fmt.Errorf("--cloud-provider is %q: a local cluster needs %q", name, providerName))
	}
	if slices.Contains(m.options.Generic.Controllers, gkeController) {
		problems = append(problems, fmt.Errorf("--controllers: %s exists only on GCE: write -%[1]s or leave it out", gkeController))
	}
	if format := m.command.Flags().Lookup("logging-format").Value.String(); format != "text" {
		problems = append(problems, fmt.Errorf("--logging-format is %q: the local cloud-controller-manager writes only text", format))
	}
	if shared.AllocateNodeCIDRs && m.enabled(ipamController) {
		problems = append(problems, m.ipam.validate(shared.CIDRAllocatorType, shared.ClusterCIDR)...)
	}
	return problems
}

func (m *manager) enabled(controller string) bool {
	var chosen []string
	for _, entry := range m.options.Generic.Controllers {
		name := strings.TrimPrefix(entry, "-")
		if canonical, ok := aliases()[name]; ok {
			entry = strings.TrimSuffix(entry, name) + canonical
		}
		chosen = append(chosen, entry)
	}
	return managerapp.IsControllerEnabled(controller, nil, chosen)
}
