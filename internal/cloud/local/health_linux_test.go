package local

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/pki"
)

func TestChecksVerifyTheServer(t *testing.T) {
	v, _ := filled(t, samplePlan())
	roots, err := pki.NewRoots(time.Now())
	must(t, err)
	pair, err := roots.Issue(pki.Identity{Authority: pki.Cluster, CommonName: "api", Server: true, Addresses: []netip.Addr{v.Settings.Ranges.endpoint()}}, time.Now(), time.Hour)
	must(t, err)
	certificate, err := pair.TLS()
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()

	ctx := t.Context()
	dial := func(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address.String())
	}
	v.Settings.CA = roots.Authorities[pki.Etcd].Cert
	if newMonitor(ctx, dial, v.Settings, nil).probe(ctx, server.URL) {
		t.Error("a server of another authority passed")
	}
	v.Settings.CA = roots.Authorities[pki.Cluster].Cert
	passed := make(chan bool, 1)
	m := newMonitor(ctx, dial, v.Settings, func() {
		select {
		case passed <- true:
		default:
		}
	})
	m.healthy(server.URL)
	<-passed
	if !m.healthy(server.URL) {
		t.Error("the cluster's own server failed")
	}
}
