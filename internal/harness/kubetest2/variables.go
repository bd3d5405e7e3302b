package kubetest2

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/pkg/config"
)

// variableFlags pairs the gce deployer's flags with the variables that it made of them.
func variableFlags() [][2]string {
	return [][2]string{
		{"gcp-project", "PROJECT"}, {"gcp-zone", "KUBE_GCE_ZONE"}, {"num-nodes", "NUM_NODES"},
		{"master-size", "MASTER_SIZE"}, {"node-size", "NODE_SIZE"}, {"node-accelerators", "NODE_ACCELERATORS"},
		{"node-scopes", "NODE_SCOPES"}, {"node-service-account", "KUBE_GCE_NODE_SERVICE_ACCOUNT"},
		{"runtime-config", "KUBE_RUNTIME_CONFIG"}, {"feature-gates", "KUBE_FEATURE_GATES"}, {"cloud-provider", "CLOUD_PROVIDER_FLAG"},
		{"create-custom-network", "CREATE_CUSTOM_NETWORK"}, {"enable-cache-mutation-detector", "ENABLE_CACHE_MUTATION_DETECTOR"},
		{"enable-pod-security-policy", "ENABLE_POD_SECURITY_POLICY"}, {"ingress-gce-image", "GCE_GLBC_IMAGE"},
	}
}

func (f *Flags) bindVariables(set *pflag.FlagSet) {
	set.StringArrayVar(&f.env, "env", nil, "legacy `VARIABLE=value`; repeatable")
	for _, pair := range variableFlags() {
		if strings.HasPrefix(pair[0], "create-") || strings.HasPrefix(pair[0], "enable-") {
			set.Bool(pair[0], false, "sets "+pair[1])
		} else {
			set.String(pair[0], "", "sets "+pair[1])
		}
	}
}

// Variables returns the NAME=value pairs that the flags set. A later one beats an earlier one.
func (f *Flags) Variables() (pairs []string) {
	for _, pair := range variableFlags() {
		if flag := f.set.Lookup(pair[0]); flag.Changed && flag.Value.String() != "" {
			pairs = append(pairs, pair[1]+"="+flag.Value.String())
		}
	}
	return append(pairs, f.envPairs()...)
}

func (f *Flags) envPairs() (pairs []string) {
	// kubetest2 splits --env at every comma, which cuts lists short. Here one splits only before a variable's name.
	next := regexp.MustCompile(`,([A-Z][A-Z0-9]*_[A-Z0-9_]+=|PROJECT=|MULTIZONE=|SUBNETWORK=)`)
	for _, text := range f.env {
		if text != "" {
			pairs = append(pairs, strings.Split(next.ReplaceAllString(text, "\x00$1"), "\x00")...)
		}
	}
	return pairs
}

// envNames lists the variables that --env sets.
func (f *Flags) envNames() (names []string) {
	for _, pair := range f.envPairs() {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, strings.TrimSpace(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *Flags) values() map[string]string {
	values := map[string]string{}
	for _, pair := range slices.Concat(f.FromFile, f.Variables(), f.FromSet) {
		name, value, _ := strings.Cut(pair, "=")
		values[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return values
}

// origin returns the flag that gave a variable its value, or "".
func (f *Flags) origin(variable string) string {
	if slices.Contains(f.envNames(), variable) {
		return "--env"
	}
	for _, pair := range variableFlags() {
		if pair[1] == variable && f.set.Changed(pair[0]) {
			return "--" + pair[0]
		}
	}
	return ""
}

// spelling names a variable so that the user finds it on the command line.
func (f *Flags) spelling(variable string) string {
	if flag := f.origin(variable); flag != "" && flag != "--env" {
		return flag + " (" + variable + ")"
	}
	return variable
}

// RewordWarnings has the settings' warnings name the flags behind their variables, and leaves out what Obstacles says.
func (f *Flags) RewordWarnings(loaded config.Loaded) (lines []string) {
	refused := f.refusedVariables(loaded.Spec)
	for _, line := range loaded.Warnings {
		list, message, found := strings.Cut(line, ": ")
		if !found {
			lines = append(lines, line)
			continue
		}
		var names []string
		for name := range strings.SplitSeq(list, ", ") {
			if !slices.Contains(refused, name) {
				names = append(names, f.spelling(name))
			}
		}
		if len(names) > 0 {
			lines = append(lines, strings.Join(names, ", ")+": "+message)
		}
	}
	return lines
}

// RewordProblems has problems with the settings name this command's flags. Other errors come back as they are.
func (f *Flags) RewordProblems(err error) error {
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		return err
	}
	problems = slices.Clone(problems)
	for i := range problems {
		p := &problems[i]
		variable, derived := strings.CutSuffix(p.Source, " from --set")
		switch {
		case derived && f.origin(variable) != "":
			p.Source = variable + " from " + f.origin(variable)
		case p.Source == "--set" && f.origin(p.Setting) != "":
			p.Source = f.origin(p.Setting)
		case p.Source == "--set" && !f.set.Changed("set"):
			p.Source = "--env"
		case p.Source == "--kubernetes" && f.release != "":
			p.Source = "--kubernetes-version"
		case p.Source == "" && p.Setting == "gce.project":
			p.Source = "--gcp-project"
		}
	}
	return problems
}
