//go:build extended && linux

package local

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/cloudtest"
	"github.com/kube-up/kube-up/internal/cloud/local"
	"github.com/kube-up/kube-up/pkg/config"
)

// TestMain lets the test binary stand in for kube-up.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "internal" {
		os.Exit(m.Run())
	}
	var err error
	switch args := os.Args[3:]; os.Args[2] {
	case "supervisor":
		err = local.SupervisorMain(context.Background(), args)
	case "agent":
		err = cloudtest.Agent()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	spec := config.Default()
	spec.Name = "contract"
	if err := spec.Resolve(); err != nil {
		t.Fatal(err)
	}
	options := local.Options{Dir: filepath.Join(t.TempDir(), "local"), Isolated: new(true)}
	cloudtest.Run(t, cloudtest.Subject{Spec: spec, Patience: time.Minute, New: func(config.Spec) cloud.Provider { return local.New(options) }})
}
