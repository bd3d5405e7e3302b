//go:build linux

package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/logs"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// collectLogs sends /var/log, the state of containerd and the kernel's and systemd's logs.
func (a *agent) collectLogs(ctx context.Context, request agentapi.Logs, each func(string, io.Reader) error) error {
	if err := logs.Collect(os.DirFS(nodeconfig.LogDir), each); err != nil {
		return err
	}
	for _, path := range request.Files {
		if err := sendExtraFile(path, each); err != nil {
			return err
		}
	}
	reports := map[string][]string{
		"images-containerd.log": {program("ctr"), "--timeout=5s", "--connect-timeout=1s", "--namespace=k8s.io", "images", "list"},
		"nftables.log":          {"nft", "list", "ruleset"},
	}
	// A namespace machine's kernel is the host's, and so is its log.
	if a.machine.Systemd {
		reports["kern.log"] = journal("--dmesg")
		reports["startupscript.log"] = journal("--unit=google-startup-scripts")
		if request.Journal {
			reports["systemd.log"] = journal()
		}
		for _, service := range request.Services {
			if !exists(logPath(service)) {
				reports[filepath.Base(service)+".log"] = journal("--unit=" + service)
			}
		}
	}
	for name, command := range reports {
		// A report that cannot be had is skipped, as in the legacy.
		if report, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err == nil {
			if err := logs.Send(name, bytes.NewReader(report), each); err != nil {
				return err
			}
		}
	}
	return nil
}

func journal(filter ...string) []string {
	return append([]string{"journalctl", "--output=short-precise"}, filter...)
}

func sendExtraFile(pattern string, each func(string, io.Reader) error) error {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(nodeconfig.LogDir, pattern)
	}
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			if err := errors.Join(logs.Send(filepath.Base(path), file, each), file.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

// tail returns the end of a component's log file, or else of its pod's newest log. No name means the agent.
func (a *agent) tail(component string) (string, error) {
	if component == "" {
		component = configurationLog(a.store.get().Config)
	}
	if strings.ContainsAny(component, `/*?[\`) {
		return "", errors.New("no such component")
	}
	paths, _ := filepath.Glob(filepath.Join(nodeconfig.LogDir, "pods", "*_"+component+"-*", "*", "*.log"))
	slices.Sort(paths)
	// A pod that never started has left its reason with the kubelet.
	paths = append([]string{logPath("kubelet")}, append(paths, logPath(component))...)
	for _, path := range slices.Backward(paths) {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			file, err := os.Open(path)
			if err != nil {
				return "", err
			}
			defer file.Close()
			return logs.Tail(file)
		}
	}
	return "", nil
}
