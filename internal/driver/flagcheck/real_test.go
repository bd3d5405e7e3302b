//go:build e2e

package flagcheck

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func realPrograms(t *testing.T) []cloud.Program {
	t.Helper()
	options, err := components.OptionsFromEnv(components.ForThisHost)
	if err != nil {
		t.Fatal(err)
	}
	options.Sources = []string{components.SourceConda, components.SourceGo}
	options.Extra = map[string]string{nodeconfig.Self: "/bin/true"}
	set, err := components.Obtain(t.Context(), options, config.Spec{Kubernetes: "1.34.3"})
	if err != nil {
		t.Fatal(err)
	}
	return set.Programs
}

func TestRealPrograms(t *testing.T) {
	programs := realPrograms(t)
	// Each rejected word maps to a part of its reason.
	for _, test := range []struct {
		program, accepted string
		rejected          map[string]string
	}{
		{"kube-apiserver", "--profiling --v=4 --feature-gates=AllAlpha=true,AllBeta=true --runtime-config=api/all=true --enable-admission-plugins=NodeRestriction --audit-log-path=/absent/log", map[string]string{
			"--nope=1": "unknown flag", "--max-requests-inflight=many": "invalid argument", "--etcd-servers": "needs an argument",
			"--feature-gates=SidecarContainers=false": "locked", "--feature-gates=PodSecurity=true": "unrecognized",
			"--enable-admission-plugins=Initializers": "unknown", "--runtime-config=settings.k8s.io/v1alpha1=true": "unknown api groups",
		}},
		{"kube-apiserver", "--emulated-version=1.32 --feature-gates=kube:SidecarContainers=false --logging-format=json --runtime-config=batch/v1=true", map[string]string{
			"--feature-gates=kube:Nope=true": "unrecognized", "--feature-gates=wardle:Foo=true": "wardle", "--disable-admission-plugins=Gone": "unknown",
		}},
		{"kube-controller-manager", "--controllers=*,-ttl,tokencleaner --kubeconfig=/absent", map[string]string{
			"--controllers=-gkenetworkparamset": "known controllers", "--controllers=nope": "known controllers", "--pod-eviction-timeout=1m": "unknown flag",
		}},
		{"kube-scheduler", "--config=/absent --kube-api-qps=100", map[string]string{
			"--feature-gates=AllBeta=maybe": "AllBeta", "--logging-format=xml": "log format",
		}},
		{"kubelet", "--max-pods=50 --config=/absent --feature-gates=AllAlpha=true --node-labels=a=b", map[string]string{
			"--feature-gates=Nope=true": "unrecognized", "--feature-gates=SidecarContainers=false": "locked",
			"--network-plugin=cni": "unknown flag", "--node-labels=node-role.kubernetes.io/x=y": "allowed prefix",
		}},
		{"kube-proxy", "--masquerade-all --proxy-mode=nftables", map[string]string{
			"--feature-gates=Nope=true": "unrecognized", "--oom-score-adj=-5000": "-5000", "--cluster-cidr=x": "CIDR",
		}},
		{"etcd", "--quota-backend-bytes=1000 --unsafe-no-fsync", map[string]string{
			"--nope=1": "not defined", "--snapshot-count=x": "invalid value", "--feature-gates=Nope=true": "unrecognized",
		}},
	} {
		t.Run(test.program, func(t *testing.T) {
			t.Parallel()
			ctx := progress.WithListener(t.Context(), func(e progress.Event) { t.Error(e.Message) })
			program, _ := find(programs, test.program)
			args := strings.Fields(test.accepted)
			for word := range test.rejected {
				args = append(args, word)
			}
			errs := checkArgs(ctx, t.TempDir(), program, args)
			for word, reason := range test.rejected {
				if !slices.ContainsFunc(errs, func(err error) bool {
					var r *Rejection
					return errors.As(err, &r) && r.Flag == word && strings.Contains(r.Reason, reason)
				}) {
					t.Errorf("%s is not rejected for %q", word, reason)
				}
			}
			if t.Log(errors.Join(errs...)); len(errs) != len(test.rejected) {
				t.Errorf("got %d errors, want %d", len(errs), len(test.rejected))
			}
		})
	}
}

func TestRealProgramsAcceptAllFeatures(t *testing.T) {
	spec := config.Spec{FeatureGates: map[string]bool{"AllAlpha": true, "AllBeta": true, "EventedPLEG": false}}
	spec.KubeProxy.Mode = "nftables"
	spec.APIServer.Args = []string{"--runtime-config=api/all=true"}
	if err := Spec(t.Context(), t.TempDir(), realPrograms(t), spec); err != nil {
		t.Error(err)
	}
}
