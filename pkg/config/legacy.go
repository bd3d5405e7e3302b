package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/strictyaml"
)

// translator holds the rules that turn legacy variables into settings.
type translator struct {
	*loader
	*environment
	spec *Spec
	// chosen holds the name, provider and worker count that flags will set afterwards.
	chosen Spec
	// keep is true where the spec holds stored or configured values, which no profile's default may replace.
	keep bool
}

func (t *translator) translate() {
	if t.legacy() && !t.keep {
		t.startFromNothing()
	}
	t.translateName()
	t.translateCounts()
	t.translateNetwork()
	t.translateProxy()
	t.translateKonnectivity()
	t.translateGates()
	t.translateAPIServer()
	t.translateEtcd()
	t.translateControllers()
	t.translateScheduler()
	t.translateDetectors()
	t.translateIdentities()
	t.translateLogs()
	t.translateKubelets()
	t.translateRuntime()
	t.translateAddons()
	if t.onGCE() {
		t.translateGCE()
	}
}

// startFromNothing gives the spec what the bash made of a machine with no variable set.
func (t *translator) startFromNothing() {
	s := t.spec
	s.Addons.Enabled = map[string]bool{AddonCriticalPodsQuota: true}
	s.Etcd.Events = true
	s.KubeProxy.Mode = "iptables"
	s.Groups = Groups{}
}

func (t *translator) onGCE() bool { return t.chosen.Provider == ProviderGCE }

// writes reports whether a value is to go into the spec.
func (t *translator) writes(v value) bool { return v.isSet() && (!t.keep || v.layer != fromProfile) }

// chose reports whether the user asked for a value, rather than a profile. A kube-env holds both kinds.
func (t *translator) chose(v value) bool {
	defaults := table().byName[v.name].defaults
	return v.isSet() && v.layer != fromProfile && (v.layer != fromKubeEnv || !slices.Contains(defaults[:], v.text))
}

func (t *translator) bad(v value, format string, args ...any) {
	t.problems = appendOnce(t.problems, Problem{v.name, v.place, fmt.Sprintf(format, args...)})
}

func (t *translator) refuse(v value, format string, args ...any) {
	t.Refusals = appendOnce(t.Refusals, Problem{v.name, v.place, fmt.Sprintf(format, args...)})
	delete(t.notes, v.name)
}

func (t *translator) warn(format string, args ...any) {
	t.Warnings = appendOnce(t.Warnings, fmt.Sprintf(format, args...))
}

func appendOnce[S ~[]T, T comparable](list S, item T) S {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (t *translator) isOn(v value) bool {
	on, err := strictyaml.ParseBool(v.text)
	if err != nil && v.isSet() {
		t.bad(v, "%v", err)
	}
	return on
}

// switchText returns a switch in the spelling that components take.
func (t *translator) switchText(v value) value {
	if v.isSet() {
		v.text = strconv.FormatBool(t.isOn(v))
	}
	return v
}

func (t *translator) number(v value) (number int64, ok bool) {
	number, err := strconv.ParseInt(v.text, 10, 64)
	if v.isSet() && (err != nil || number < 0) {
		t.bad(v, "%q is not a whole number of 0 or more", v.text)
		return 0, false
	}
	return number, v.isSet()
}

// numberText returns a value only if it is a number, with a unit added.
func (t *translator) numberText(v value, unit string) value {
	number, ok := t.number(v)
	if !ok {
		return value{}
	}
	v.text = fmt.Sprint(number, unit)
	return v
}

// list splits at commas, and drops empty items.
func list(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// blame records that a setting has its value from v.
func (t *translator) blame(setting string, v value) { t.from.set(setting, v.source()) }

func (t *translator) setText(field *string, setting string, v value) {
	if t.writes(v) {
		*field = v.text
		t.blame(setting, v)
	}
}

func (t *translator) setSwitch(field *bool, v value) {
	if t.writes(v) {
		*field = t.isOn(v)
	}
}

func setNumber[N int | int64](t *translator, field *N, setting string, v value) {
	if number, ok := t.number(v); ok && t.writes(v) {
		*field = N(number)
		t.blame(setting, v)
	}
}

// testName is the name of the cluster and of its network under config-test.sh.
func (t *translator) testName(variable string) value {
	if t.profile != testProfile {
		return value{}
	}
	words := strings.FieldsFunc(strings.ToLower(t.user), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return t.byProfile(variable, strings.Join(append([]string{"e2e-test"}, words...), "-"))
}

func (t *translator) translateName() {
	prefix := t.get("INSTANCE_PREFIX").or(t.testName("INSTANCE_PREFIX"))
	t.setText(&t.spec.Name, "name", prefix)
	if prefix.layer != fromProfile && t.sources.Base == nil {
		t.setText(&t.spec.Prefix, "prefix", prefix)
	}
}

// prefix returns what the cluster's prefix will be once flags are applied.
func (t *translator) prefix() string {
	prefix := t.spec.Prefix
	setDefault(&prefix, t.chosen.Name)
	setDefault(&prefix, t.spec.Name)
	return prefix
}

// workers returns what the number of workers will be once flags are applied.
func (t *translator) workers() int {
	count := t.spec.Workers()
	if t.chosen.Nodes.Count >= 0 {
		count += t.chosen.Nodes.Count - t.spec.Nodes.Count
	}
	return count
}

func (t *translator) translateCounts() {
	s := t.spec
	if count := t.get("NUM_NODES"); t.writes(count) {
		setNumber(t, &s.Nodes.Count, "nodes.count", count)
		s.Nodes.Count = max(0, s.Nodes.Count-s.poolCount(extraPool)-s.poolCount(heapsterPool))
	}
	if create := t.get("KUBE_CREATE_NODES"); create.isSet() && !t.isOn(create) {
		s.Nodes.Count = 0
	}
	allowed := t.get("ALLOWED_NOTREADY_NODES")
	if t.profile == testProfile {
		allowed = allowed.or(t.byProfile("ALLOWED_NOTREADY_NODES", strconv.Itoa(max(t.workers(), 0)/100)))
	}
	setNumber(t, &s.Validation.AllowedNotReadyNodes, "validation.allowedNotReadyNodes", allowed)
	t.setText(&s.Masters.MachineType, "masters.machineType", t.get("MASTER_SIZE"))
	t.setText(&s.Nodes.MachineType, "nodes.machineType", t.get("NODE_SIZE"))
}

func (t *translator) translateGates() {
	gates := t.get("FEATURE_GATES")
	if !gates.isSet() {
		return
	}
	t.spec.FeatureGates, t.spec.CloudControllerManager.FeatureGates = nil, nil
	t.blame("featureGates", gates)
	known := t.cloudGates()
	for _, gate := range list(gates.text) {
		name, text, _ := strings.Cut(gate, "=")
		name = strings.TrimSpace(name)
		on, err := strictyaml.ParseBool(text)
		if err != nil {
			t.bad(gates, "%q is not a gate; write Name=true or Name=false, with commas between", gate)
			continue
		}
		put(&t.spec.FeatureGates, name, on)
		if slices.Contains(known, name) {
			put(&t.spec.CloudControllerManager.FeatureGates, name, on)
		}
	}
}

// cloudGates names the gates that the cloud-controller-manager may be given. It exits on one that it does not know.
func (t *translator) cloudGates() []string {
	if names := t.get("CCM_FEATURE_GATES"); names.isSet() || t.kubeEnv {
		return list(names.text)
	}
	return list(cloudGates)
}

func (t *translator) translateDetectors() {
	s := t.spec
	watchers := []*Component{&s.APIServer.Component, &s.ControllerManager, &s.CloudControllerManager.Component, &s.KubeProxy.Component}
	for _, detector := range []struct {
		variable, env string
		components    []*Component
	}{
		{"ENABLE_CACHE_MUTATION_DETECTOR", "KUBE_CACHE_MUTATION_DETECTOR", watchers},
		{"ENABLE_KUBE_WATCHLIST_INCONSISTENCY_DETECTOR", "KUBE_WATCHLIST_INCONSISTENCY_DETECTOR", watchers},
		{"ENABLE_PATCH_CONVERSION_DETECTOR", "KUBE_PATCH_CONVERSION_DETECTOR", watchers[:1]},
	} {
		v := t.get(detector.variable)
		for _, component := range detector.components {
			if t.isOn(v) {
				put(&component.Env, detector.env, "true")
			} else if v.isSet() {
				delete(component.Env, detector.env)
			}
		}
	}
}
