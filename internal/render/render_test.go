package render

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	auditpolicy "k8s.io/apiserver/pkg/audit/policy"
	"sigs.k8s.io/yaml"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inputFor lays settings over the defaults.
func inputFor(t *testing.T, pool, settings string) Input {
	t.Helper()
	spec := config.Default()
	must(t, yaml.UnmarshalStrict([]byte(settings), &spec))
	must(t, spec.Resolve())
	return Placeholder(spec, pool)
}

func rendered(t *testing.T, input Input) Output {
	t.Helper()
	out, err := Render(input)
	must(t, err)
	return out
}

func content(out Output, name string) []byte {
	for _, file := range out.Files {
		if file.Path == name {
			return file.Data
		}
	}
	return nil
}

func staticPods(t *testing.T, out Output) map[string]v1.Pod {
	t.Helper()
	pods := map[string]v1.Pod{}
	for _, file := range out.Files {
		if path.Dir(file.Path) == nodeconfig.ManifestDir {
			var pod v1.Pod
			must(t, yaml.UnmarshalStrict(file.Data, &pod))
			pods[pod.Name] = pod
		}
	}
	return pods
}

func podFlags(pod v1.Pod) flags.List { return flags.Parse(pod.Spec.Containers[0].Args) }

// describe lists every file and command line, and the content of the named files. It leaves out the catalogue's
// addons, which have golden files of their own.
func describe(t *testing.T, out Output, show []string) string {
	var text strings.Builder
	for _, file := range out.Files {
		if !within(file.Path, nodeconfig.AddonDir) || slices.Contains(show, file.Path) {
			fmt.Fprintf(&text, "%-8s %-4s %04o %4d:%-4d %s\n", []string{"boot", "joined", "apiReady", "open"}[file.Stage],
				[]string{"file", "dir", "log", "dir"}[file.Kind], file.Mode.Perm(), file.UID, file.GID, file.Path)
		}
	}
	commands := [][]string{out.Containerd.Args, out.Kubelet.Args}
	for _, pod := range staticPods(t, out) {
		commands = append(commands, slices.Concat(pod.Spec.Containers[0].Command[3:], pod.Spec.Containers[0].Args))
	}
	slices.SortFunc(commands, slices.Compare)
	for _, command := range commands {
		fmt.Fprintf(&text, "\n$ %s\n", strings.Join(command, "\n    "))
	}
	for _, name := range show {
		fmt.Fprintf(&text, "\n==> %s\n%s", name, content(out, name))
	}
	return text.String()
}

func TestGolden(t *testing.T) {
	for scenario, test := range map[string]struct {
		pool string
		show []string
	}{
		"local-master": {config.MasterPool, []string{nodeconfig.ManifestDir + "/kube-scheduler.manifest", nodeconfig.AddonDir + "/cloud-controller-manager/rbac.yaml"}},
		"local-worker": {"batch", []string{kubeletConfigPath, ContainerdConfigPath, cniTemplatePath, registryDir + "/docker.io/hosts.toml", registryDir + "/localhost:5000/hosts.toml"}},
		"gce-master":   {config.MasterPool, []string{nodeconfig.AddonDir + "/kube-proxy/daemonset.yaml", keyRoot + "/kube-apiserver/egress-selector.yaml", keyRoot + "/kube-scheduler/config"}},
	} {
		t.Run(scenario, func(t *testing.T) {
			settings, err := os.ReadFile(filepath.Join("testdata", scenario, "config.yaml"))
			must(t, err)
			got := describe(t, rendered(t, inputFor(t, test.pool, string(settings))), test.show)
			golden := filepath.Join("testdata", scenario, "expected.txt")
			if *update {
				must(t, os.WriteFile(golden, []byte(got), 0o644))
			}
			want, err := os.ReadFile(golden)
			must(t, err)
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("%s differs (go test ./internal/render -update rewrites it):\n%s", golden, diff)
			}
		})
	}
}

func TestBootFilesNeedNoSecrets(t *testing.T) {
	for _, pool := range []string{config.MasterPool, config.DefaultPool} {
		input := inputFor(t, pool, "")
		joined := rendered(t, input)
		input.Secrets = Secrets{}
		early := rendered(t, input)
		boot := slices.DeleteFunc(joined.Files, func(file File) bool { return file.Stage != Boot })
		if diff := cmp.Diff(boot, early.Files) + cmp.Diff(joined.Containerd, early.Containerd); diff != "" {
			t.Errorf("%s: %s", pool, diff)
		}
	}
}

func TestOnlyAffectedComponentsRestart(t *testing.T) {
	program := func(name string) func(*Input) {
		return func(in *Input) {
			in.Config.Programs[slices.IndexFunc(in.Config.Programs, func(p nodeconfig.Program) bool { return p.Name == name })].SHA256 = "new"
		}
	}
	for name, test := range map[string]struct {
		change func(*Input)
		want   string
	}{
		"workers":      {func(in *Input) { in.Config.Spec.Nodes.Count, in.Config.Generation = 20, 2 }, ""},
		"addons":       {func(in *Input) { in.Secrets.Private.Addons = map[string][]byte{"a.yaml": []byte("a")} }, ""},
		"mirror":       {func(in *Input) { in.Config.Spec.Registries = []config.Registry{{Host: "a", Mirrors: []string{"b"}}} }, ""},
		"etcd":         {program(etcdName), "etcd"},
		"kube-up":      {program(nodeconfig.Self), "cloud-controller-manager konnectivity-server kube-addon-manager kube-controller-manager kube-scheduler"},
		"kubelet":      {program(kubeletName), "kubelet"},
		"certificate":  {func(in *Input) { in.Secrets.Certificates[schedulerName] = placeholderPair("new") }, "kube-scheduler"},
		"encryption":   {func(in *Input) { in.Secrets.Private.EncryptionConfig = "new" }, "kube-apiserver"},
		"cloud config": {func(in *Input) { in.Config.Cloud.Config = "new" }, "cloud-controller-manager"},
		"log level":    {func(in *Input) { in.Config.Spec.Containerd.LogLevel = "debug" }, "containerd"},
		"max pods":     {func(in *Input) { in.Config.Spec.Kubelet.Config = map[string]any{"maxPods": 9} }, "kubelet"},
	} {
		input := inputFor(t, config.MasterPool, "konnectivity: {enabled: true}")
		before := rendered(t, input)
		test.change(&input)
		after := rendered(t, input)
		var restarted []string
		for pod := range staticPods(t, after) {
			if manifest := path.Join(nodeconfig.ManifestDir, pod+".manifest"); !slices.Equal(content(before, manifest), content(after, manifest)) {
				restarted = append(restarted, pod)
			}
		}
		for _, pair := range [][2]Daemon{{before.Containerd, after.Containerd}, {before.Kubelet, after.Kubelet}} {
			if pair[0].Fingerprint != pair[1].Fingerprint {
				restarted = append(restarted, pair[0].Name)
			}
		}
		slices.Sort(restarted)
		if got := strings.Join(restarted, " "); got != test.want {
			t.Errorf("%s restarts %q, want %q", name, got, test.want)
		}
	}
}

func TestBootstrapTokenDoesNotRestartTheKubelet(t *testing.T) {
	input := inputFor(t, config.DefaultPool, "")
	before := rendered(t, input)
	input.Secrets.BootstrapToken = ""
	after := rendered(t, input)
	if before.Kubelet.Fingerprint != after.Kubelet.Fingerprint || content(before, bootstrapKubeconfig) == nil || content(after, bootstrapKubeconfig) != nil {
		t.Error("dropping the token must drop its file and nothing else")
	}
}

func TestExactlyOneAllocator(t *testing.T) {
	const gce = "provider: gce\ngce: {project: example-project}\n"
	for _, test := range []struct {
		settings          string
		plain, wantsCloud bool
	}{
		{settings: ""},
		{settings: "network: {ipAliases: true}", wantsCloud: true},
		{settings: `controllerManager: {args: ["--controllers=*,-node-ipam-controller"]}`, wantsCloud: true},
		{settings: `controllerManager: {args: ["--controllers=*,-ttl"]}`},
		{settings: `cloudControllerManager: {args: ["--controllers=*,-gkenetworkparamset"]}`, wantsCloud: true},
		{settings: gce, wantsCloud: true},
		{settings: gce + `controllerManager: {args: ["--controllers=*"]}`, wantsCloud: true},
		{settings: gce, plain: true},
	} {
		input := inputFor(t, config.MasterPool, test.settings)
		if test.plain {
			input.Config.Programs = append(input.Config.Programs, nodeconfig.Program{Name: cloudManagerName, SHA256: "digest"})
		}
		pods := staticPods(t, rendered(t, input))
		allocates := func(name string) bool {
			on, listed := listsIPAM(pods[name].Spec.Containers[0].Args)
			return (on || !listed) && podFlags(pods[name]).Bool("allocate-node-cidrs", false)
		}
		if cloud := allocates(cloudManagerName) && !test.plain; cloud != test.wantsCloud || allocates(controllerManagerName) == cloud {
			t.Errorf("%+v: the cloud allocates: %t; the controller manager: %t", test, cloud, allocates(controllerManagerName))
		}
	}
}

func TestUsersTextArrivesUnchanged(t *testing.T) {
	// The kubelet's expansion, in a container that defines HOME.
	expand := strings.NewReplacer("$$", "$", "$(HOME)", "/root").Replace
	for _, text := range []string{`["http://*"]`, "a b, @ & \\ # 'c'\nd", "$(HOME)", "$$(HOME)", "a$$$b", "^end$"} {
		input := inputFor(t, config.MasterPool, "")
		input.Config.Spec.APIServer.Args = []string{"--cors-allowed-origins=" + text}
		input.Config.Spec.APIServer.Env = map[string]string{"TEXT": text}
		pod := staticPods(t, rendered(t, input))[apiServerName]
		arg, _ := podFlags(pod).Get("cors-allowed-origins")
		variables := pod.Spec.Containers[0].Env
		if env := variables[slices.IndexFunc(variables, func(v v1.EnvVar) bool { return v.Name == "TEXT" })].Value; expand(arg) != text || expand(env) != text {
			t.Errorf("%q arrives as %q and %q", text, expand(arg), expand(env))
		}
	}
}

func TestUsersHeartbeatGetsEtcdsOwnElectionTimeout(t *testing.T) {
	for settings, want := range map[string]string{`{}`: "100", `etcd: {args: [--heartbeat-interval=100]}`: ""} {
		pods := staticPods(t, rendered(t, inputFor(t, config.MasterPool, settings)))
		if got, _ := podFlags(pods["etcd"]).Get("election-timeout"); got != want {
			t.Errorf("%s gives --election-timeout=%s, want %q", settings, got, want)
		}
	}
}

func TestUsersGOGCReplacesOurs(t *testing.T) {
	pods := staticPods(t, rendered(t, inputFor(t, config.MasterPool, `apiServer: {env: {GOGC: "100"}}`)))
	for name, want := range map[string]string{"kube-apiserver": "100", "etcd": "50", "kube-controller-manager": "50"} {
		if got := pods[name].Spec.Containers[0].Env; !slices.Equal(got, []v1.EnvVar{{Name: "GOGC", Value: want}}) {
			t.Errorf("%s has the environment %v, want only GOGC=%s", name, got, want)
		}
	}
}

func TestTheAPIServerReadsAPolicyInAnyStyle(t *testing.T) {
	for _, text := range []string{
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]",
		"\n {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}",
		`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}`,
	} {
		input := inputFor(t, config.MasterPool, "apiServer: {audit: true}")
		input.Config.Spec.APIServer.AuditPolicy = text
		if policy, err := auditpolicy.LoadPolicyFromBytes(content(rendered(t, input), auditPolicyPath)); err != nil || len(policy.Rules) != 1 {
			t.Errorf("%q gives %+v, %v", text, policy, err)
		}
	}
}

func TestJoinEtcd(t *testing.T) {
	input := inputFor(t, config.MasterPool, "etcd: {events: true}")
	input.Machine.JoinEtcd = []string{"a=https://10.0.0.1:2380", "b=https://10.0.0.2:2380"}
	given := podFlags(staticPods(t, rendered(t, input))["etcd-events"])
	members, _ := given.Get("initial-cluster")
	if state, _ := given.Get("initial-cluster-state"); state != "existing" || members != "a=https://10.0.0.1:2381,b=https://10.0.0.2:2381" {
		t.Errorf("got %s and %s", state, members)
	}
}

func TestEtcdKeepsRunningWhenMastersGo(t *testing.T) {
	input := inputFor(t, config.MasterPool, "masters: {count: 3}")
	before := staticPods(t, rendered(t, input))[etcdName]
	members, _ := podFlags(before).Get("initial-cluster")
	input.Machine.FoundEtcd = strings.Split(members, ",")
	input.Config.Founders, input.Config.Spec.Masters.Count, input.Config.Cloud.Masters = 0, 1, input.Config.Cloud.Masters[:1]
	if after := staticPods(t, rendered(t, input))[etcdName]; !reflect.DeepEqual(after, before) {
		t.Errorf("the pod changed from\n%v\nto\n%v", before, after)
	}
}

func TestUsersFlagsAreReported(t *testing.T) {
	spec := inputFor(t, config.MasterPool, `
featureGates: {ImageVolume: true}
apiServer: {args: [--secure-port=6443]}
kubelet: {args: [--v=2, --cloud-provider=external]}
nodes: {kubeletArgs: [--v=4]}
kubeProxy: {runAs: none}`).Config.Spec
	want := []string{
		"apiServer.args: --secure-port is ignored, because the cluster depends on kube-up's own choice",
		"kubelet.args: --v is overridden by nodes.kubeletArgs",
	}
	warnings, _ := Review(spec)
	if diff := cmp.Diff(want, warnings); diff != "" {
		t.Error(diff)
	}
	var got []string
	for _, line := range CommandLines(spec) {
		got = append(got, line.Program+" "+line.Setting)
	}
	want = []string{
		"kube-apiserver featureGates", "kube-apiserver apiServer.args", "kube-controller-manager featureGates",
		"kube-scheduler featureGates", "kubelet featureGates", "kubelet kubelet.args", "kubelet nodes.kubeletArgs",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
