//go:build shared

package published

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/shareddata"
)

// The outside list comes from the registry's promotions, and names no architectures.
func TestImagesWerePromoted(t *testing.T) {
	data, err := os.ReadFile(shareddata.Glob(t, "mismatches/published-images.tsv")[0])
	if err != nil {
		t.Fatal(err)
	}
	promoted := strings.Fields(strings.ReplaceAll(string(data), "\t", ":"))
	for _, image := range Images() {
		if !slices.Contains(promoted, image.String()) {
			t.Errorf("no promotion of %s is known", image)
		}
	}
}
