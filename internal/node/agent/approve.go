//go:build linux

package agent

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// approvalRetryPeriod is how often pending requests are looked at again.
const approvalRetryPeriod = 10 * time.Second

const signerStartTime = 3 * time.Second

// approveCertificates approves the kubelets' first client certificates and their serving certificates.
// The controller manager approves renewals of the former, and signs what this does not.
func (c *controlPlane) approveCertificates(ctx context.Context) {
	consider := func(object any) {
		request, ok := object.(*certificatesv1.CertificateSigningRequest)
		if !ok || len(request.Status.Conditions) > 0 {
			return
		}
		if err := c.approve(ctx, request.DeepCopy()); err != nil && ctx.Err() == nil {
			log.Printf("not approving %s: %v", request.Name, err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(c.client.CertificatesV1().RESTClient(), "certificatesigningrequests", "", func(*metav1.ListOptions) {}),
		ObjectType:    &certificatesv1.CertificateSigningRequest{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: consider, UpdateFunc: func(_, object any) { consider(object) }},
		ResyncPeriod:  approvalRetryPeriod,
	})
	informer.RunWithContext(ctx)
}

func (c *controlPlane) approve(ctx context.Context, request *certificatesv1.CertificateSigningRequest) error {
	spec := request.Spec
	tokenID, fromToken := strings.CutPrefix(spec.Username, bootstrapapi.BootstrapUserPrefix)
	node, fromNode := strings.CutPrefix(spec.Username, nodeUserPrefix)
	switch {
	case fromToken && spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName:
		token, err := c.client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, bootstraputil.BootstrapTokenSecretName(tokenID), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node = token.Annotations[nodeAnnotation]; node == "" {
			return nil
		}
	case fromNode && spec.SignerName == certificatesv1.KubeletServingSignerName:
	default:
		return nil
	}
	machine, err := c.directory.Machine(ctx, node)
	if err != nil {
		return err
	}
	if err := checkRequest(spec.Request, machine, nodeconfig.Network(c.config.Spec.Network)); err != nil {
		return err
	}
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
		Reason: "ConfirmedByProvider", Message: "kube-up confirmed the machine's names and addresses",
	}}
	request, err = c.client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, request.Name, request, metav1.UpdateOptions{})
	if err != nil || c.config.Spec.StockBoot || signerHasStarted() {
		return err
	}
	return c.sign(ctx, request, fromToken)
}

// signerHasStarted guesses whether the controller manager signs yet. A wrong guess costs only time.
func signerHasStarted() bool {
	return exists(render.APIReadyFile) && !changedWithin(render.APIReadyFile, signerStartTime)
}

// sign stands in for the controller manager while that starts, so that kubelets need not wait for it.
func (c *controlPlane) sign(ctx context.Context, request *certificatesv1.CertificateSigningRequest, client bool) error {
	validFor := lifetime(c.config)
	if text, given := flags.Parse(c.config.Spec.ControllerManager.Args).Get("cluster-signing-duration"); given {
		if parsed, err := time.ParseDuration(text); err == nil {
			validFor = parsed
		}
	}
	parsed, err := parseRequest(request.Spec.Request)
	if err != nil {
		return err
	}
	if request.Status.Certificate, err = c.roots.SignRequest(parsed, client, time.Now(), validFor); err != nil {
		return err
	}
	_, err = c.client.CertificatesV1().CertificateSigningRequests().UpdateStatus(ctx, request, metav1.UpdateOptions{})
	return err
}

func parseRequest(requestPEM []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(requestPEM)
	if block == nil {
		return nil, errors.New("it holds no PEM block")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}

// checkRequest accepts only a machine's own names and addresses. The signers check the usages.
func checkRequest(requestPEM []byte, machine cloud.Machine, network nodeconfig.Network) error {
	request, err := parseRequest(requestPEM)
	if err != nil {
		return err
	}
	if request.Subject.CommonName != nodeUserPrefix+machine.Name || !slices.Equal(request.Subject.Organization, []string{nodesGroup}) {
		return fmt.Errorf("%s asks to be %s", machine.Name, request.Subject)
	}
	if len(request.EmailAddresses)+len(request.URIs) > 0 {
		return errors.New("it holds e-mail addresses or URIs")
	}
	for _, name := range request.DNSNames {
		// GCE's internal DNS names read NAME.[ZONE.]c.PROJECT.internal.
		internal := strings.HasPrefix(name, machine.Name+".") && strings.HasSuffix(name, ".internal")
		if name != machine.Name && !internal {
			return fmt.Errorf("%s is not a name of %s", name, machine.Name)
		}
	}
	for _, ip := range request.IPAddresses {
		address, _ := netip.AddrFromSlice(ip)
		if address = address.Unmap(); !slices.Contains(network.Addresses(machine.Address), address) && address != machine.ExternalAddress {
			return fmt.Errorf("%s is not an address of %s", address, machine.Name)
		}
	}
	return nil
}
