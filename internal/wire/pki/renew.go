package pki

import (
	"crypto/x509"
	"net"
	"slices"
	"time"
)

// NeedsRenewal reports whether a certificate is unreadable, or in the last fifth of its life.
func (p KeyPair) NeedsRenewal(now time.Time) bool {
	cert, err := p.Certificate()
	if err != nil {
		return true
	}
	lifetime := cert.NotAfter.Sub(cert.NotBefore.Add(clockSkew))
	return now.After(cert.NotAfter.Add(-lifetime/5)) || now.Before(cert.NotBefore)
}

// Ensure returns the current pair if it still serves the identity, and else a new one.
func (r *Roots) Ensure(current KeyPair, id Identity, now time.Time, lifetime time.Duration) (KeyPair, error) {
	if !current.NeedsRenewal(now) && r.issued(current, id) {
		return current, nil
	}
	return r.Issue(id, now, lifetime)
}

func (r *Roots) issued(pair KeyPair, id Identity) bool {
	cert, err := pair.Certificate()
	if err != nil {
		return false
	}
	authority, err := r.Authorities[id.Authority].Certificate()
	return err == nil && cert.CheckSignatureFrom(authority) == nil && sameNames(cert, id.template())
}

func sameNames(a, b *x509.Certificate) bool {
	return a.Subject.CommonName == b.Subject.CommonName &&
		slices.Equal(slices.Sorted(slices.Values(a.Subject.Organization)), slices.Sorted(slices.Values(b.Subject.Organization))) &&
		slices.Equal(a.DNSNames, b.DNSNames) &&
		slices.EqualFunc(a.IPAddresses, b.IPAddresses, net.IP.Equal)
}
