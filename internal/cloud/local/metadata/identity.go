package metadata

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Issuer is the iss claim of identity tokens, as on GCE.
const Issuer = "https://accounts.google.com"

// Signer signs identity tokens with ES256. As an http.Handler it serves its JSON Web Key Set.
type Signer struct {
	key *ecdsa.PrivateKey
	// point is the public key: a marker byte, then x and y.
	point []byte
}

// NewKey returns a fresh secret for NewSigner.
func NewKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return key.Bytes()
}

// NewSigner returns the Signer with a secret from NewKey.
func NewSigner(secret []byte) (*Signer, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	if err != nil {
		return nil, fmt.Errorf("the identity key is damaged: %w", err)
	}
	point, err := key.PublicKey.Bytes()
	return &Signer{key: key, point: point}, err
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

func (s *Signer) keyID() string {
	sum := sha256.Sum256(s.point)
	return fmt.Sprintf("%x", sum[:20])
}

func (s *Signer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	serveJSON(w, map[string]any{"keys": []map[string]string{{
		"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": s.keyID(),
		"x": encode(s.point[1:33]), "y": encode(s.point[33:]),
	}}})
}

func (s *Signer) sign(claims map[string]any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signed := encode(fmt.Appendf(nil, `{"alg":"ES256","kid":%q,"typ":"JWT"}`, s.keyID())) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	first, second, err := ecdsa.Sign(rand.Reader, s.key, digest[:])
	if err != nil {
		return "", err
	}
	signature := make([]byte, 64)
	first.FillBytes(signature[:32])
	second.FillBytes(signature[32:])
	return signed + "." + encode(signature), nil
}

func (s *Server) serveIdentity(w http.ResponseWriter, r *http.Request, instance Instance) {
	audience := r.URL.Query().Get("audience")
	if audience == "" {
		http.Error(w, "the audience parameter is missing", http.StatusBadRequest)
		return
	}
	now := time.Now()
	claims := map[string]any{
		"iss": Issuer, "aud": audience, "sub": instance.ServiceAccount, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix(),
	}
	if r.URL.Query().Get("format") == "full" {
		claims["email"] = instance.ServiceAccount
		claims["google"] = map[string]any{"compute_engine": map[string]any{
			"project_id": s.project.ID, "project_number": s.project.Number, "zone": instance.Zone,
			"instance_id": strconv.FormatUint(instance.ID, 10), "instance_name": instance.Name,
		}}
	}
	token, err := s.signer.sign(claims)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/text")
	_, _ = io.WriteString(w, token)
}
