package flagcheck

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// absent is a path that can be neither read nor made.
const absent = "/dev/null/absent"

// A probe is a way to run a program that makes it judge its flags and exit.
type probe struct {
	// args come before the user's flags, which may not repeat them.
	args []string
	// only, if set, lists the flags to pass. The validity of the others depends on flags and files that are missing here.
	only []string
	skip []string
	// failsOnPurpose is set where args make the program fail once it has judged the flags.
	failsOnPurpose bool
}

// probesOf starts with the probe that only parses.
func probesOf(program string) []probe {
	// The control plane's programs also apply their feature gates before they print their version.
	parse := probe{args: []string{"--version"}}
	gated := []string{"feature-gates", "emulated-version", "min-compatibility-version", "logging-format"}
	switch program {
	case "etcd", cloudManager:
		return []probe{parse}
	case "konnectivity-server":
		return []probe{{args: []string{"--help"}}}
	case "kube-apiserver":
		// With no etcd and no service account key, its validation fails and lists all else that is wrong.
		return []probe{parse, {
			args: []string{
				"--advertise-address=192.0.2.1", "--external-hostname=check", "--service-cluster-ip-range=10.0.0.0/24",
				"--tls-cert-file=/dev/null", "--tls-private-key-file=/dev/null",
			},
			only: append(gated, "enable-admission-plugins", "disable-admission-plugins", "runtime-config",
				"emulation-forward-compatible", "runtime-config-emulation-forward-compatible"),
			failsOnPurpose: true,
		}}
	case "kube-controller-manager":
		return []probe{parse, {
			args: []string{"--secure-port=0", "--kubeconfig=" + absent}, only: append(gated, "controllers"), failsOnPurpose: true,
		}}
	case "kube-scheduler":
		return []probe{parse, {args: []string{"--secure-port=0", "--config=" + absent}, only: gated, failsOnPurpose: true}}
	case "kubelet":
		// It checks the flag's gates as it would those of its config file, just before it reads that file.
		return []probe{parse, {args: []string{"--config=" + absent}, failsOnPurpose: true}}
	case "kube-proxy":
		// It adds the default port to an address, except when it only writes its config.
		return []probe{parse, {
			args: []string{"--write-config-to=/dev/null"},
			skip: []string{"config", "cleanup", "init-only", "metrics-bind-address", "healthz-bind-address"},
		}}
	}
	return nil
}

func (p probe) relevant(items []item) []item {
	own := split("", p.args)
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool {
		return slices.Contains(p.skip, it.flag) || (p.only != nil && !slices.Contains(p.only, it.flag)) ||
			slices.ContainsFunc(own, func(fixed item) bool { return fixed.flag == it.flag })
	})
}

// ask returns the program's complaints. An error means that it did not run to its end.
func (p probe) ask(ctx context.Context, path string, items []item) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, slices.Concat(p.args, words(p.relevant(items)))...)
	// The caller's environment would add settings of its own, such as ETCD_NAME.
	cmd.Dir, cmd.Env = "/", []string{"GOGC=off"}
	output, err := cmd.CombinedOutput()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.Exited() {
		return splitComplaints(errorText(string(output), exit)), nil
	}
	return nil, err
}

// works fails if the program complains even with no flags of the user's.
func (p probe) works(ctx context.Context, path string) error {
	complaints, err := p.ask(ctx, path, nil)
	if len(complaints) > 0 {
		return errors.New(strings.Join(complaints, ", "))
	}
	return err
}

// errorText finds the error among log lines and usage text.
func errorText(output string, exit error) string {
	if _, value, found := strings.Cut(output, `"command failed" err=`); found {
		if block, found := strings.CutPrefix(value, "<"); found {
			block, _, _ = strings.Cut(block, "\n >")
			return strings.ReplaceAll(strings.TrimSpace(block), "\n\t", "; ")
		}
		quoted, _ := strconv.QuotedPrefix(value)
		if text, err := strconv.Unquote(quoted); err == nil {
			return text
		}
	}
	first := ""
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if text, found := strings.CutPrefix(line, "Error: "); found {
			return text
		}
		var logged struct{ Err, Error string }
		if json.Unmarshal([]byte(line), &logged) == nil {
			if text := logged.Err + logged.Error; text != "" {
				return text
			}
		} else if first == "" && !strings.HasPrefix(line, "Flag --") {
			first = line
		}
	}
	if first == "" {
		return exit.Error()
	}
	return first
}

// splitComplaints takes apart the "context: [one, another]" of an aggregated error.
func splitComplaints(text string) []string {
	for _, preamble := range []string{"failed to parse kubelet flag: ", "failed to set feature gates from initial flags-based config: ", "failed complete: ", "failed validate: "} {
		text = strings.TrimPrefix(text, preamble)
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	return strings.Split(text, ", ")
}
