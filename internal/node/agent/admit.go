//go:build linux

package agent

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

const (
	bootstrapTokenLifetime = 15 * time.Minute
	bootstrapGroup         = "system:bootstrappers:kube-up"
	// nodeAnnotation names the one Node whose certificate a bootstrap token may ask for.
	nodeAnnotation = "kube-up.dev/node"
)

// instanceClaims are the claims of an identity token that name its machine.
type instanceClaims struct {
	Google struct {
		ComputeEngine struct {
			ID   string `json:"instance_id"`
			Name string `json:"instance_name"`
		} `json:"compute_engine"`
	} `json:"google"`
}

// admit gives credentials to the worker that an identity token names.
func (c *controlPlane) admit(ctx context.Context, data stored, token string, agentKey *x509.Certificate) (joined agentapi.Joined, err error) {
	machine, err := c.identify(ctx, token)
	if err != nil {
		return joined, fmt.Errorf("identity token: %w", err)
	}
	if err := c.recordJoin(ctx, machine, agentapi.KeyHash(agentKey)); err != nil {
		return joined, err
	}
	config := data.Config
	config.Pool = machine.Pool
	if config.IsMaster() {
		return joined, errors.New("masters get their keys from the driver")
	}
	if _, err := c.dropNodeOfOtherRange(ctx, machine.Name, machine.AliasRange); err != nil {
		return joined, err
	}
	joined.Private = data.Secrets.Private.ForWorkers()
	if joined.Certificates, err = issue(data.Secrets.Roots, config, render.Machine{Name: machine.Name, Address: machine.Address}, nil); err != nil {
		return joined, err
	}
	joined.BootstrapToken, err = c.createBootstrapToken(ctx, machine.Name)
	return joined, err
}

func (c *controlPlane) identify(ctx context.Context, token string) (machine cloud.Machine, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.config.Cloud.IdentityKeysURL, nil)
	if err != nil {
		return machine, err
	}
	response, err := fetch(request)
	if err != nil {
		return machine, err
	}
	defer response.Body.Close()
	var keys jose.JSONWebKeySet
	if err := json.NewDecoder(response.Body).Decode(&keys); err != nil {
		return machine, err
	}
	claims, err := verifyIdentity(token, &keys, agentapi.JoinAudience(c.config.ClusterID), time.Now())
	if err != nil {
		return machine, err
	}
	instance := claims.Google.ComputeEngine
	if machine, err = c.directory.Machine(ctx, instance.Name); err != nil {
		return machine, fmt.Errorf("%q is not a machine of this cluster: %w", instance.Name, err)
	}
	if machine.ID != instance.ID {
		return machine, fmt.Errorf("it belongs to another machine that was named %s", instance.Name)
	}
	return machine, nil
}

func verifyIdentity(token string, keys *jose.JSONWebKeySet, audience string, now time.Time) (claims instanceClaims, err error) {
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256})
	if err != nil {
		return claims, err
	}
	var standard jwt.Claims
	if err := parsed.Claims(keys, &standard, &claims); err != nil {
		return claims, err
	}
	if standard.Expiry == nil {
		return claims, errors.New("it never expires")
	}
	return claims, standard.Validate(jwt.Expected{AnyAudience: jwt.Audience{audience}, Time: now})
}

// recordJoin lets each instance join with one key only. A host-network pod can get the instance's identity token,
// but not the agent's key.
func (c *controlPlane) recordJoin(ctx context.Context, machine cloud.Machine, keyHash string) error {
	records := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	immutable := true
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-up-joined-" + machine.ID},
		Data:       map[string]string{"machine": machine.Name, "key": keyHash},
		Immutable:  &immutable,
	}
	_, err := records.Create(ctx, record, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if record, err = records.Get(ctx, record.Name, metav1.GetOptions{}); err == nil && record.Data["key"] != keyHash {
		return fmt.Errorf("%s has already joined, with another key", machine.Name)
	}
	return err
}

func (c *controlPlane) createBootstrapToken(ctx context.Context, node string) (string, error) {
	token, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return "", err
	}
	id, secret := token[:bootstrapapi.BootstrapTokenIDBytes], token[bootstrapapi.BootstrapTokenIDBytes+1:]
	_, err = c.client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: bootstraputil.BootstrapTokenSecretName(id), Annotations: map[string]string{nodeAnnotation: node}},
		Type:       bootstrapapi.SecretTypeBootstrapToken,
		StringData: map[string]string{
			bootstrapapi.BootstrapTokenIDKey:               id,
			bootstrapapi.BootstrapTokenSecretKey:           secret,
			bootstrapapi.BootstrapTokenExpirationKey:       time.Now().Add(bootstrapTokenLifetime).UTC().Format(time.RFC3339),
			bootstrapapi.BootstrapTokenExtraGroupsKey:      bootstrapGroup,
			bootstrapapi.BootstrapTokenUsageAuthentication: "true",
			bootstrapapi.BootstrapTokenUsageSigningKey:     "true",
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	// The legacy profiles run no bootstrap signer.
	signature, err := jws.ComputeDetachedSignature(c.clusterInfo, id, secret)
	if err != nil {
		return "", err
	}
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{bootstrapapi.JWSSignatureKeyPrefix + id: signature}})
	if err == nil {
		_, err = c.client.CoreV1().ConfigMaps(metav1.NamespacePublic).Patch(ctx, bootstrapapi.ConfigMapClusterInfo, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return token, utilerrors.FilterOut(err, apierrors.IsNotFound)
}
