package components

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
)

// stampedVersion returns the version that Kubernetes' build linked into a program.
func stampedVersion(ctx context.Context, path string, runnable bool) (string, error) {
	if runnable {
		output, _ := exec.CommandContext(ctx, path, "--version").Output()
		version, err := parseVersion(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes "))
		if err == nil && !strings.HasPrefix(version, "0.") {
			return version, nil
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if version := scanVersion(data); version != "" {
		return version, nil
	}
	return "", errors.New("kube-apiserver has no version stamped in: build it with Kubernetes' `make`, in a clone that has its tags")
}

// scanVersion finds the version in a program that cannot run here. Strings that the linker sets stand alone and
// end in a zero byte, unlike the compiler's, and the build sets this one in two packages.
func scanVersion(data []byte) string {
	seen := map[string]bool{}
	for {
		start := bytes.Index(data, []byte("\x00v1."))
		if start < 0 {
			return ""
		}
		data = data[start+1:]
		text, _, _ := bytes.Cut(data[:min(len(data), 128)], []byte{0})
		version, err := parseVersion(string(text))
		if err != nil {
			continue
		}
		if seen[version] {
			return version
		}
		seen[version] = true
	}
}
