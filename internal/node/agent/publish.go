//go:build linux

package agent

import (
	"context"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// GCE allows a machine 10 queries of its guest attributes a minute, of which the driver's polls may take 6. It may
// also drop a write that it has accepted, so the key is written again and again, and seldom.
const (
	firstRepublishDelay = 20 * time.Second
	maxRepublishDelay   = time.Minute
)

func keepPublished(ctx context.Context, publish func() error) {
	for delay := time.Duration(0); ctx.Err() == nil; sleep(ctx, delay) {
		least := firstRepublishDelay
		if err := publish(); err != nil && ctx.Err() == nil {
			log.Printf("publishing the agent's key: %v", err)
			least = retryDelay
		}
		delay = min(max(4*delay, least), maxRepublishDelay)
	}
}

func publishKey(ctx context.Context, keyHash string) error {
	target := "http://" + metadataHost() + "/computeMetadata/v1/instance/guest-attributes/" + nodeconfig.AgentKeyAttribute
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, target, strings.NewReader(keyHash))
	if err != nil {
		return err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	response, err := fetch(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
