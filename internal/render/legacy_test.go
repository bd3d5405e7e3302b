package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// recordedCase is what the bash made of one configuration.
type recordedCase struct {
	Role   string
	Flags  map[string]map[string]string
	Pods   map[string]recordedPod
	Logs   map[string]recordedLog
	Addons []string
	// UserEnv and KubeEnvEdits are how the kube-env came about.
	UserEnv      map[string]string
	KubeEnvEdits map[string]*string
	Kubelet      map[string]any
}

type recordedPod struct {
	RunAsUser, RunAsGroup int64
	CPURequest            string
}

type recordedLog struct {
	Mode     string
	UID, GID int
}

func readCase(t *testing.T, dir string) (recorded recordedCase) {
	for name, into := range map[string]any{"expected.json": &recorded, "origin.json": &recorded, "expected-kubelet-config.json": &recorded.Kubelet} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			must(t, errors.Join(err, json.Unmarshal(data, into)))
		}
	}
	return recorded
}

// TestLegacyCases reads cases that were written for this test, in the format of those recorded from the bash.
func TestLegacyCases(t *testing.T) {
	checkCases(t, "testdata/legacy/master/kube-env.yaml", "testdata/legacy/worker/kube-env.yaml")
}

func checkCases(t *testing.T, kubeEnvs ...string) {
	for _, kubeEnv := range kubeEnvs {
		dir := filepath.Dir(kubeEnv)
		t.Run(filepath.Base(dir)+"/kube-env", func(t *testing.T) {
			recorded := readCase(t, dir)
			// The bash put these in a file of their own.
			delete(recorded.Kubelet, "evictionHard")
			recorded.check(t, config.Sources{KubeEnv: kubeEnv})
		})
		t.Run(filepath.Base(dir)+"/exports", func(t *testing.T) {
			recorded := readCase(t, dir)
			sources := config.Sources{Legacy: true, Environ: []string{"USER=dev"}}
			for name, value := range recorded.UserEnv {
				sources.Environ = append(sources.Environ, name+"="+value)
			}
			for name, value := range recorded.KubeEnvEdits {
				if value == nil {
					// No export removes an id.
					recorded.Pods, recorded.Logs = nil, nil
				} else {
					sources.Set = append(sources.Set, name+"="+*value)
				}
			}
			recorded.check(t, sources)
		})
	}
}

func (c recordedCase) check(t *testing.T, sources config.Sources) {
	loaded, err := config.Load(sources)
	must(t, err)
	pool := config.DefaultPool
	if c.Role == "master" {
		pool = config.MasterPool
	}
	out := rendered(t, Placeholder(loaded.Spec, pool))
	c.checkFlags(t, out)
	c.checkFiles(t, out)
	if c.Role == "master" {
		c.checkAddons(t, out, loaded.Warnings)
	}
	var kubelet map[string]any
	must(t, yaml.Unmarshal(content(out, kubeletConfigPath), &kubelet))
	for field, want := range c.Kubelet {
		if diff := cmp.Diff(want, kubelet[field]); diff != "" {
			t.Errorf("the kubelet's %s: %s", field, diff)
		}
	}
}

func (c recordedCase) checkFlags(t *testing.T, out Output) {
	given := map[string]flags.List{kubeletName: flags.Parse(out.Kubelet.Args[1:])}
	// The bash gave the taints and some other fields as flags, which the kubelet has since deprecated.
	var kubelet struct {
		RegisterWithTaints []struct{ Key, Value, Effect string }
	}
	must(t, yaml.Unmarshal(content(out, kubeletConfigPath), &kubelet))
	for _, taint := range kubelet.RegisterWithTaints {
		given[kubeletName] = append(given[kubeletName], flags.Flag{Name: "register-with-taints", Value: taint.Key + "=" + taint.Value + ":" + taint.Effect})
	}
	var fields map[string]any
	must(t, yaml.Unmarshal(content(out, kubeletConfigPath), &fields))
	for name, field := range plainFields() {
		if _, asFlag := given[kubeletName].Get(name); asFlag {
			t.Errorf("the kubelet has the deprecated flag --%s", name)
		} else if value, set := fields[field]; set {
			given[kubeletName] = append(given[kubeletName], flags.Flag{Name: name, Value: fmt.Sprint(value)})
		}
	}
	for name, pod := range staticPods(t, out) {
		given[name] = podFlags(pod)
	}
	items := func(text string) []string { return slices.Sorted(strings.SplitSeq(text, ",")) }
	for program, wanted := range c.Flags {
		for name, want := range wanted {
			if got, _ := given[program].Get(name); !slices.Equal(items(got), items(want)) {
				t.Errorf("%s: --%s is %q, want %q", program, name, got, want)
			}
		}
		for _, name := range []string{"feature-gates", "cidr-allocator-type", "configure-cloud-routes", "max-pods", "runtime-config", "node-labels"} {
			if got, present := given[program].Get(name); present && wanted[name] == "" {
				t.Errorf("%s: --%s is %q, want none", program, name, got)
			}
		}
	}
}

func (c recordedCase) checkFiles(t *testing.T, out Output) {
	pods := map[string]recordedPod{}
	for name, pod := range staticPods(t, out) {
		security := pod.Spec.SecurityContext
		pods[name] = recordedPod{*security.RunAsUser, *security.RunAsGroup, pod.Spec.Containers[0].Resources.Requests.Cpu().String()}
	}
	if c.Role == "master" {
		delete(pods, kubeProxyName) // the bash ran none on masters
	}
	if diff := cmp.Diff(c.Pods, pods); c.Pods != nil && diff != "" {
		t.Errorf("static pods: %s", diff)
	}
	logs := map[string]recordedLog{}
	for _, file := range out.Files {
		logs[file.Path] = recordedLog{fmt.Sprintf("%04o", file.Mode.Perm()), file.UID, file.GID}
	}
	for name, want := range c.Logs {
		if logs[name] != want {
			t.Errorf("%s is %v, want %v", name, logs[name], want)
		}
	}
}

// checkAddons wants each switchable addon installed just where the bash did, or else named as skipped.
func (c recordedCase) checkAddons(t *testing.T, out Output, warnings []string) {
	got := map[string]bool{}
	for _, file := range out.Files {
		if name, found := strings.CutPrefix(path.Dir(file.Path), nodeconfig.AddonDir+"/"); found {
			got[name] = true
		}
	}
	for _, always := range []string{"rbac", kubeletName, cloudManagerName, konnectivityName, config.AddonCriticalPodsQuota} {
		delete(got, always)
	}
	if got[config.AddonStorage] && !slices.Contains(c.Addons, config.AddonPDCSI) {
		delete(got, config.AddonPDCSI) // the StorageClass is of no use without it
	}
	for _, missing := range []string{"fluentd-gcp", "glbc", "metadata-proxy"} {
		if strings.Contains(strings.Join(warnings, "\n"), missing) {
			got[missing] = true
		}
	}
	if diff := cmp.Diff(c.Addons, slices.Sorted(maps.Keys(got))); diff != "" {
		t.Errorf("addons: %s", diff)
	}
}

func TestSettingsForLegacyVariables(t *testing.T) {
	loaded, err := config.Load(config.Sources{Set: []string{
		"ETCD_SERVERS=https://store.test:2379", "ETCD_LIVENESS_PROBE_INITIAL_DELAY_SEC=45", "CONTAINER_INFRA_CONTAINER=example.test/pause:1",
		"LOG_OWNER_USER=7", "LOG_OWNER_GROUP=8",
	}})
	must(t, err)
	master, worker := rendered(t, Placeholder(loaded.Spec, config.MasterPool)), rendered(t, Placeholder(loaded.Spec, config.DefaultPool))
	pods := staticPods(t, master)
	servers, _ := podFlags(pods[apiServerName]).Get("etcd-servers")
	log := worker.Files[slices.IndexFunc(worker.Files, func(f File) bool { return f.Path == logPath(kubeProxyName) })]
	got := []any{
		servers, pods[etcdName].Spec.Containers[0].LivenessProbe.InitialDelaySeconds, log.UID, log.GID,
		strings.Contains(string(content(worker, "/etc/containerd/config.toml")), "example.test/pause:1"),
	}
	if diff := cmp.Diff([]any{"https://store.test:2379", int32(45), 7, 8, true}, got); diff != "" {
		t.Error(diff)
	}
}
