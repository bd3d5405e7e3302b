//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	metadataHostVariable = "GCE_METADATA_HOST"
	gceMetadataHost      = "169.254.169.254"
)

// direct is the client for the cloud's services, which no proxy stands before.
var direct = sync.OnceValue(func() *http.Client {
	return &http.Client{Transport: &http.Transport{IdleConnTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute}}
})

// instance is what the metadata server says of this machine.
type instance struct {
	name    string
	address netip.Addr
	config  nodeconfig.NodeConfig
	// aliasRange is set in a cluster with IP aliases.
	aliasRange netip.Prefix
}

func metadataHost() string { return cmp.Or(os.Getenv(metadataHostVariable), gceMetadataHost) }

func readMetadata(ctx context.Context, path string) (string, error) {
	value, err := metadata.NewClient(direct()).GetWithContext(ctx, path)
	return strings.TrimSpace(value), err
}

func readInstance(ctx context.Context) (instance, error) {
	var found instance
	var address, config string
	for path, value := range map[string]*string{
		"instance/name":                                 &found.name,
		"instance/network-interfaces/0/ip":              &address,
		"instance/attributes/" + nodeconfig.MetadataKey: &config,
	} {
		err := retry(ctx, 100*time.Millisecond, logError, func() (err error) {
			*value, err = readMetadata(ctx, path)
			return err
		})
		if err != nil {
			return found, err
		}
	}
	if err := json.Unmarshal([]byte(config), &found.config); err != nil {
		return found, fmt.Errorf("%s: %w", nodeconfig.MetadataKey, err)
	}
	if found.config.Version > nodeconfig.Version {
		return found, fmt.Errorf("%s has format %d, which needs a newer kube-up", nodeconfig.MetadataKey, found.config.Version)
	}
	if found.config.Spec.Network.IPAliases {
		alias, err := readMetadata(ctx, "instance/network-interfaces/0/ip-aliases/0")
		if err = cmp.Or(err, found.aliasRange.UnmarshalText([]byte(alias))); err != nil {
			log.Printf("going on without knowing the alias range: %v", err)
		}
	}
	var err error
	found.address, err = netip.ParseAddr(address)
	return found, err
}

func logError(err error) { log.Print(err) }

// fetch sends a request to one of the cloud's services, and fails unless it succeeds.
func fetch(request *http.Request) (*http.Response, error) {
	response, err := direct().Do(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s %s: %s", request.Method, request.URL, response.Status)
	}
	return response, err
}

func identityToken(ctx context.Context, clusterID string) (string, error) {
	query := url.Values{"audience": {agentapi.JoinAudience(clusterID)}, "format": {"full"}}
	return readMetadata(ctx, "instance/service-accounts/default/identity?"+query.Encode())
}

func accessToken(ctx context.Context) (string, error) {
	reply, err := readMetadata(ctx, "instance/service-accounts/default/token")
	if err != nil {
		return "", err
	}
	var token struct {
		AccessToken string `json:"access_token"`
	}
	err = json.Unmarshal([]byte(reply), &token)
	return token.AccessToken, err
}
