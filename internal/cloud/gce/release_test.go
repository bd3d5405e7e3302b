package gce

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/elfhead/elftest"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestCheckRelease(t *testing.T) {
	const intel, arm = "e2-standard-2", "t2a-standard-2"
	for _, test := range []struct {
		name, kubernetes, machineType, image string
		static, dynamic                      string
		refusal, warning                     string
	}{
		{name: "known", kubernetes: "1.36.3", machineType: arm, static: "kube-up kube-log-runner", dynamic: "kubelet"},
		{name: "a build still to be read", kubernetes: "/src/kubernetes", machineType: arm},
		{name: "one ahead", kubernetes: "1.37.2", machineType: intel, warning: "(v36.4.8), a skew which Kubernetes allows"},
		{name: "two ahead", kubernetes: "1.38.0-alpha.1.5+abcdef", machineType: intel, warning: "does not support"},
		{name: "behind", kubernetes: "1.31.0", machineType: intel, warning: "(v32.2.5), a skew which Kubernetes does not support"},
		{name: "old", kubernetes: "1.33.4", machineType: intel},
		{name: "old on Arm", kubernetes: "1.33.4", machineType: arm, refusal: "v33.1.1, is not published for arm64"},
		{name: "the first on Arm", kubernetes: "1.34.0", machineType: arm},
		{name: "an own image", kubernetes: "1.33.4", machineType: arm, image: "example.test/manager:1"},
		{name: "an own program", kubernetes: "1.31.0", machineType: arm, dynamic: "cloud-controller-manager kube-log-runner"},
		{name: "an agent with cgo", machineType: intel, dynamic: "kube-up", refusal: "KUBE_UP_AGENT: kube-up needs the loader /lib/ld.so"},
		{name: "a log runner with cgo", machineType: intel, dynamic: "kube-log-runner", refusal: "CGO_ENABLED=0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var programs []cloud.Program
			for loader, names := range map[string]string{"": test.static, "/lib/ld.so": test.dynamic} {
				for name := range strings.FieldsSeq(names) {
					path := filepath.Join(t.TempDir(), name)
					must(t, os.WriteFile(path, elftest.File(elfhead.Head{Arch: "amd64", Interpreter: loader}, ""), 0o755))
					programs = append(programs, cloud.Program{Program: nodeconfig.Program{Name: name}, Path: path})
				}
			}
			var warning, refusal string
			ctx := progress.WithListener(t.Context(), func(event progress.Event) { warning += event.Message })
			spec := config.Spec{Masters: config.Pool{MachineType: test.machineType}, GCE: config.GCE{CloudControllerManagerImage: test.image}}
			if problems, ok := errors.AsType[config.Problems](Describe().CheckRelease(ctx, spec, test.kubernetes, programs)); ok {
				refusal = problems.Error()
			}
			for _, pair := range [][2]string{{refusal, test.refusal}, {warning, test.warning}} {
				if got, want := pair[0], pair[1]; (got == "") != (want == "") || !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
}
