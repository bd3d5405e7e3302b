package driver

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

// observe returns the cluster's health checks, for its state and machines as they are now.
func (s *session) observe() (*health.Cluster, error) {
	client := &rest.Config{
		Host:           s.state.Network.Server,
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
		WrapTransport:  func(next http.RoundTripper) http.RoundTripper { return patientTransport{next, s.patience} },
	}
	if carrier, ok := s.provider.(cloud.Carrier); ok {
		client.Transport = carrier.ToAPI()
	} else {
		client.CAData, client.CertData, client.KeyData = []byte(s.state.Roots.Authorities[pki.Cluster].Cert), []byte(s.state.Admin.Cert), []byte(s.state.Admin.Key)
	}
	api, err := kubernetes.NewForConfig(client)
	if err != nil {
		return nil, err
	}
	if s.health == nil {
		s.health = &health.Cluster{Agent: s.agent, Patience: s.patience}
	}
	s.health.Spec, s.health.API, s.health.Machines, s.health.Generation = s.state.Spec, api, s.machines, s.state.Generation
	return s.health, nil
}

// survey lists the machines and prepares the health checks.
func (s *session) survey(ctx context.Context) error {
	if err := s.refreshMachines(ctx); err != nil {
		return err
	}
	_, err := s.observe()
	return err
}

// patientTransport limits each request to what the session's patience is by then.
type patientTransport struct {
	next     http.RoundTripper
	patience func() time.Duration
}

func (t patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := (&http.Client{Transport: t.next, Timeout: t.patience()}).Do(request)
	if named, ok := errors.AsType[*url.Error](err); ok {
		// The outer client names the URL again.
		err = named.Err
	}
	return response, err
}
