//go:build extended && linux

package gce

import (
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/gcesim"
)

func wantFailure(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want a failure with %q", err, part)
		}
	}
}

func (c *cluster) refuseUnfitProject(t *testing.T) {
	c.project.SetRoles(gcesim.Machines)
	c.project.Limit(gcesim.Limits{DisabledAPIs: []string{"compute", "storage"}})
	for _, command := range []string{"doctor", "up"} {
		_, err := c.try(command)
		wantFailure(t, err, "gcloud services enable compute.googleapis.com --project=simulated", "gcloud services enable storage.googleapis.com --project=simulated")
	}
	c.project.Limit(gcesim.Limits{Quotas: map[string]float64{"CPUS": 4}})
	for _, command := range []string{"doctor", "up"} {
		_, err := c.try(command)
		wantFailure(t, err, `--member="`+gcesim.Machines+`" --role=roles/compute.admin`, "--quota-id=CPUS-per-project-region")
	}
	c.project.Limit(gcesim.Limits{})
	if made := c.project.Inventory(); len(made) > 0 {
		t.Errorf("the project holds %q", made)
	}
}

// upWithoutRights gives the masters a role of which the checks cannot know that it grants nothing.
func (c *cluster) upWithoutRights(t *testing.T) {
	c.project.SetRoles(gcesim.Machines, "projects/simulated/roles/own")
	defer c.project.SetRoles(gcesim.Machines, "roles/editor")
	_, err := c.try("up")
	wantFailure(t, err, "the cluster cannot become usable", "the masters' service account needs a role: gcloud projects add-iam-policy-binding simulated")
}
