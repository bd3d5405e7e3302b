package gce

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kube-up/kube-up/internal/parse/userfile"
)

const scopePrefix = "https://www.googleapis.com/auth/"

// DefaultProject returns gcloud's active project if useGcloud is set, or else that of the default credentials.
func DefaultProject(ctx context.Context, useGcloud bool) (string, error) {
	if useGcloud && haveGcloud() {
		active, err := askGcloud(ctx)
		if err != nil {
			return "", err
		}
		if project := active.Configuration.Properties.Core.Project; project != "" {
			return project, nil
		}
	}
	if project := cmp.Or(os.Getenv("CLOUDSDK_CORE_PROJECT"), os.Getenv("GOOGLE_CLOUD_PROJECT")); project != "" {
		return project, nil
	}
	credentials, err := defaultCredentials(ctx)
	switch {
	case err != nil && (!useGcloud || !haveGcloud()):
		return "", noProject{err}
	case err != nil || credentials.ProjectID == "":
		return "", noProject{}
	}
	return credentials.ProjectID, nil
}

// noProject holds the error of the search for credentials, if there are none either.
type noProject struct{ credentials error }

func (noProject) Error() string {
	return "no Google Cloud project is chosen: set PROJECT, or gce.project in the config file"
}

func findTokens(ctx context.Context, useGcloud bool) (oauth2.TokenSource, error) {
	if useGcloud && haveGcloud() {
		return gcloudTokens{}, nil
	}
	credentials, err := defaultCredentials(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, loginAdvice)
	}
	return credentials.TokenSource, nil
}

func defaultCredentials(ctx context.Context) (*google.Credentials, error) {
	if path := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"); userfile.IsStream(path) {
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %s can be read only once, and is needed more often; save it to a file", path)
	}
	// The token source keeps the context, and must still work for the clean-up after an interrupt.
	return google.FindDefaultCredentials(context.WithoutCancel(ctx), scopePrefix+"cloud-platform")
}

func haveGcloud() bool {
	_, err := exec.LookPath("gcloud")
	return err == nil
}

// gcloudConfig is the output of `gcloud config config-helper`.
type gcloudConfig struct {
	Configuration struct {
		Properties struct {
			Core struct{ Project string }
		}
	}
	Credential struct {
		AccessToken string    `json:"access_token"`
		TokenExpiry time.Time `json:"token_expiry"`
	}
}

func askGcloud(ctx context.Context) (gcloudConfig, error) {
	var active gcloudConfig
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "gcloud", "config", "config-helper", "--format=json", "--quiet")
	command.Stderr = &stderr
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &active)
	}
	if err != nil {
		return active, fmt.Errorf("ask gcloud for its active account: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return active, nil
}

// gcloudTokens yields the access tokens of gcloud's active account.
type gcloudTokens struct{}

func (gcloudTokens) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	active, err := askGcloud(ctx)
	if err != nil {
		return nil, err
	}
	if active.Credential.AccessToken == "" {
		return nil, errors.New("gcloud has no active account: run `gcloud auth login`")
	}
	return &oauth2.Token{AccessToken: active.Credential.AccessToken, Expiry: active.Credential.TokenExpiry}, nil
}

// labelledTokens marks the errors of a token source, which otherwise look like a lost connection.
type labelledTokens struct{ oauth2.TokenSource }

func (t labelledTokens) Token() (*oauth2.Token, error) {
	token, err := t.TokenSource.Token()
	if err != nil {
		return nil, tokenError{err}
	}
	return token, nil
}

type tokenError struct{ cause error }

func (e tokenError) Error() string { return "get an access token: " + e.cause.Error() }
func (e tokenError) Unwrap() error { return e.cause }
