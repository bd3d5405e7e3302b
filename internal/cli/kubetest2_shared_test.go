//go:build shared

package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/test/shareddata"
)

func TestRealJobsPassADryRun(t *testing.T) {
	var jobs []struct {
		Job  string
		Env  map[string]string
		Args []string
	}
	if err := files.ReadJSON(shareddata.Glob(t, "jobs/kubetest2-lines.json")[0], &jobs); err != nil || len(jobs) == 0 {
		t.Fatalf("found %d jobs: %v", len(jobs), err)
	}
	for _, job := range jobs {
		t.Run(job.Job, func(t *testing.T) {
			bareHost(t)
			for name, value := range job.Env {
				t.Setenv(name, value)
			}
			for _, added := range []string{"", "--provider=gce --gcp-project=example-project --env=KUBE_CONFIG_FILE=config-test.sh"} {
				status, stdout, stderr := runDeployer(t, slices.Concat([]string{"--dry-run"}, strings.Fields(added), job.Args)...)
				if status != 0 || !regexp.MustCompile(`(?s)^Settings:.*Steps:.*  Up .*  Test .*  Down `).MatchString(stdout) {
					t.Fatalf("with %q the status is %d:\n%s%s", added, status, stdout, stderr)
				}
				if strings.Contains(stderr, "knows this variable") {
					t.Errorf("with %q a variable is dropped:\n%s", added, stderr)
				}
				// On GCE only a tree and a tester may be lacking.
				_, obstacles, _ := strings.Cut(stdout, "A real run would refuse:\n")
				for line := range strings.Lines(obstacles) {
					if added != "" && !strings.HasPrefix(line, "  --repo-root: ") && !strings.HasPrefix(line, "  --test: ") {
						t.Errorf("on GCE a real run would refuse%s", line)
					}
				}
			}
		})
	}
}
