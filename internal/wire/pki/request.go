package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// SignRequest has the cluster authority sign a client or serving certificate for a request whose names the caller
// has checked, and returns it as PEM.
func (r *Roots) SignRequest(request *x509.CertificateRequest, client bool, now time.Time, lifetime time.Duration) ([]byte, error) {
	authority, err := r.Authorities[Cluster].TLS()
	if err != nil {
		return nil, err
	}
	if err := request.CheckSignature(); err != nil {
		return nil, err
	}
	template := Identity{CommonName: request.Subject.CommonName, Groups: request.Subject.Organization, Client: client, Server: !client}.template()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	if !client {
		template.DNSNames, template.IPAddresses = request.DNSNames, request.IPAddresses
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, request.PublicKey, authority.PrivateKey)
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der}), err
}
