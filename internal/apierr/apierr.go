// Package apierr sorts the errors of the Kubernetes API.
package apierr

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// IgnoreNotFound drops the error that an object is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
