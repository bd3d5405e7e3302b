package gce

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/base/published"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const cloudManagerImageSetting = "gce.cloudControllerManagerImage"

// checkRelease makes sure that the cloud-controller-manager can start, without which no Node is initialised.
func checkRelease(ctx context.Context, spec config.Spec, kubernetes string, programs []cloud.Program) error {
	ownManager := slices.ContainsFunc(programs, func(p cloud.Program) bool { return p.Name == "cloud-controller-manager" })
	var problems config.Problems
	for _, program := range programs {
		if program.Name == nodeconfig.Self || program.Name == "kube-log-runner" && !ownManager {
			problems = append(problems, checkStatic(program)...)
		}
	}
	if parsed, err := version.ParseGeneric(kubernetes); err == nil && !ownManager && spec.GCE.CloudControllerManagerImage == "" {
		problems = append(problems, checkCloudManagerImage(ctx, spec, parsed.Minor())...)
	}
	if problems != nil {
		return problems
	}
	return nil
}

func checkStatic(program cloud.Program) config.Problems {
	head, err := elfhead.Read(program.Path)
	if err != nil || head.Interpreter == "" {
		return nil
	}
	setting, remedy := "kubernetes", "build it with CGO_ENABLED=0"
	if program.Name == nodeconfig.Self {
		setting, remedy = "KUBE_UP_AGENT", "install kube-up again with CGO_ENABLED=0, or set this variable to such a build, or to a released one"
	}
	return config.Problems{{Setting: setting, Message: fmt.Sprintf(
		"%s needs the loader %s, and must run in the cloud-controller-manager's image, which has none: %s", program.Name, head.Interpreter, remedy)}}
}

func checkCloudManagerImage(ctx context.Context, spec config.Spec, minor uint) config.Problems {
	image, madeFor := published.CloudManager(minor)
	if arch := Architecture(spec); !slices.Contains(image.Architectures, arch) {
		return config.Problems{{Setting: "kubernetes", Message: fmt.Sprintf(
			"the cloud-controller-manager for 1.%d, %s, is not published for %s machines such as %s: choose Kubernetes 1.34 or later, or other machine types, or set %s",
			minor, image.Tag, arch, spec.Masters.MachineType, cloudManagerImageSetting)}}
	}
	if minor != madeFor {
		verdict := "Kubernetes does not support"
		if minor == madeFor+1 {
			verdict = "Kubernetes allows"
		}
		progress.Warnf(ctx, "kube-up knows no cloud-controller-manager for Kubernetes 1.%d, and takes that of 1.%d (%s), a skew which %s: %s names another",
			minor, madeFor, image.Tag, verdict, cloudManagerImageSetting)
	}
	return nil
}
