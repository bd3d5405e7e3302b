package gce

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

func standInForGcloud(t *testing.T, script string) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "gcloud"), []byte("#!/bin/sh\n[ \"$1 $2\" = 'config config-helper' ] || exit 9\n"+script), 0o755))
	t.Setenv("PATH", dir)
}

func TestGcloudSuppliesAccountAndProject(t *testing.T) {
	p := newProject(t)
	must(t, p.up(newPlan(t, "legacy")))
	standInForGcloud(t, `echo '{"configuration": {"properties": {"core": {"account": "me@example.com", "project": "`+gcesim.Project+`"}}},
		"credential": {"access_token": "`+gcesim.OwnerToken+`", "token_expiry": "2999-01-01T00:00:00Z"}}'`)
	spec := config.Spec{Name: "legacy", GCE: whereabouts()}
	spec.GCE.Project = ""
	provider, err := New(p.ctx, spec, WithGcloud(true), WithTransport(p))
	must(t, err)
	if machines, err := provider.Machines(p.ctx); len(machines) != 3 {
		t.Errorf("got %v, %v", machines, err)
	}
}

func TestGcloudWithoutAccountStopsAtOnce(t *testing.T) {
	p := newProject(t)
	standInForGcloud(t, `echo 'You do not currently have an active account selected.' >&2; exit 1`)
	provider, err := New(p.ctx, config.Spec{Name: "legacy", GCE: whereabouts()}, WithGcloud(true), WithTransport(p))
	must(t, err)
	_, err = provider.Machines(p.ctx)
	wantError(t, err, "active account selected")
	if has[exhausted](err) {
		t.Errorf("it was retried: %v", err)
	}
}

func TestAPipeIsRefusedAsAKeyFile(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", pipe)
	_, err := findTokens(t.Context(), false)
	wantError(t, err, pipe+" can be read only once")
}
