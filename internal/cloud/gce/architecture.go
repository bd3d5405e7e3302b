package gce

import (
	"errors"
	"fmt"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/gceseries"
	"github.com/kube-up/kube-up/pkg/config"
)

// Architecture returns the GOARCH of the cluster's machines, which its programs must be built for.
func Architecture(spec config.Spec) string { return architecture(spec.Masters) }

func architecture(pool config.Pool) string { return gceseries.Of(pool.MachineType).Architecture() }

// checkPrograms refuses programs for another architecture. Other files, such as scripts, pass.
func checkPrograms(l *layout) error {
	var problems []error
	for _, program := range l.programs {
		if head, err := elfhead.Read(program.Path); err == nil && head.Arch != Architecture(l.spec) {
			problems = append(problems, fmt.Errorf("%s is built for %s, and the machines are %s: choose other machine types, or supply programs for these",
				program.Name, head.Arch, Architecture(l.spec)))
		}
	}
	return errors.Join(problems...)
}
