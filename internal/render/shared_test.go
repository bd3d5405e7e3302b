//go:build shared

package render

import (
	"testing"

	"github.com/kube-up/kube-up/test/shareddata"
)

func TestRecordedCases(t *testing.T) {
	checkCases(t, shareddata.Glob(t, "legacy/cases/*/kube-env.yaml")...)
}
