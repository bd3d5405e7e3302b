// Package pki makes a cluster's authorities and issues its certificates.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// clockSkew backdates certificates for machines whose clocks run behind.
	clockSkew = 5 * time.Minute
)

// Authority names one of a cluster's certificate authorities.
type Authority string

// The authorities.
const (
	Cluster    Authority = "cluster"
	Etcd       Authority = "etcd"
	FrontProxy Authority = "front-proxy"
	// Agent signs the clients of the agent API, so that no Kubernetes certificate opens it.
	Agent Authority = "agent"
)

// KeyPair is a certificate and its key, as PEM.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Roots are the keys from which all of a cluster's credentials come.
type Roots struct {
	Authorities map[Authority]KeyPair `json:"authorities"`
	// ServiceAccountKey signs service-account tokens.
	ServiceAccountKey string `json:"serviceAccountKey"`
}

func authorities() []Authority { return []Authority{Cluster, Etcd, FrontProxy, Agent} }

// Complete reports whether there are roots, and they lack no key.
func (r *Roots) Complete() bool {
	return r != nil && r.ServiceAccountKey != "" && !slices.ContainsFunc(authorities(), func(authority Authority) bool {
		return r.Authorities[authority].Cert == "" || r.Authorities[authority].Key == ""
	})
}

// Identity describes a certificate to issue.
type Identity struct {
	Name           string
	Authority      Authority
	CommonName     string
	Groups         []string
	Client, Server bool
	DNSNames       []string
	Addresses      []netip.Addr
}

// NewRoots makes fresh keys for a cluster.
func NewRoots(now time.Time) (*Roots, error) {
	roots := &Roots{Authorities: map[Authority]KeyPair{}}
	for _, authority := range authorities() {
		pair, err := sign(&x509.Certificate{
			Subject:               pkix.Name{CommonName: "kube-up-" + string(authority) + "-ca"},
			NotBefore:             now.Add(-clockSkew),
			NotAfter:              now.Add(authorityLifetime),
			KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
			BasicConstraintsValid: true,
			IsCA:                  true,
		}, nil)
		if err != nil {
			return nil, err
		}
		roots.Authorities[authority] = pair
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	roots.ServiceAccountKey = string(key)
	return roots, err
}

// Issue makes a new key and its certificate.
func (r *Roots) Issue(id Identity, now time.Time, lifetime time.Duration) (KeyPair, error) {
	authority, err := r.Authorities[id.Authority].TLS()
	if err != nil {
		return KeyPair{}, fmt.Errorf("reading the %s authority: %w", id.Authority, err)
	}
	template := id.template()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	return sign(template, &authority)
}

// SelfSigned makes a key and a certificate that is trusted only by pinning.
func SelfSigned(id Identity, now time.Time) (KeyPair, error) {
	template := id.template()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(authorityLifetime)
	return sign(template, nil)
}

func (id Identity) template() *x509.Certificate {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: id.CommonName, Organization: id.Groups},
		KeyUsage: x509.KeyUsageDigitalSignature,
		DNSNames: id.DNSNames,
	}
	for _, address := range id.Addresses {
		template.IPAddresses = append(template.IPAddresses, net.IP(address.AsSlice()))
	}
	if id.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if id.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return template
}

// sign makes a key and has the authority sign the template for it, or the key itself if there is no authority.
func sign(template *x509.Certificate, authority *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	parent, signer := template, crypto.PrivateKey(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return KeyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
	return KeyPair{Cert: string(certPEM), Key: string(keyPEM)}, err
}

// TLS parses the pair.
func (p KeyPair) TLS() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
}

// Certificate parses the pair's certificate.
func (p KeyPair) Certificate() (*x509.Certificate, error) {
	certs, err := certutil.ParseCertsPEM([]byte(p.Cert))
	if err != nil {
		return nil, err
	}
	return certs[0], nil
}
