package metadata

import (
	"io"
	"net/http"
	"strings"

	"github.com/kube-up/kube-up/internal/base/files"
)

// guestLimit bounds what one machine can store on the host.
const guestLimit = 256 << 10

// GuestAttributes reads an Instance's GuestFile. Its keys read NAMESPACE/KEY.
func GuestAttributes(guestFile string) map[string]string {
	var attributes map[string]string
	if err := files.ReadJSON(guestFile, &attributes); err != nil || attributes == nil {
		return map[string]string{}
	}
	return attributes
}

func guestTree(attributes map[string]string) entries {
	tree := entries{}
	for path, value := range attributes {
		namespace, key, _ := strings.Cut(path, "/")
		if tree[namespace] == nil {
			tree[namespace] = entries{}
		}
		contents(tree[namespace])[key] = value
	}
	return tree
}

func (s *Server) changeGuestAttribute(w http.ResponseWriter, r *http.Request, instance Instance, path string) {
	namespace, key, _ := strings.Cut(path, "/")
	if namespace == "" || key == "" || strings.Contains(key, "/") {
		http.Error(w, "a guest attribute is named NAMESPACE/KEY", http.StatusBadRequest)
		return
	}
	value, err := io.ReadAll(io.LimitReader(r.Body, guestLimit))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	attributes := GuestAttributes(instance.GuestFile)
	attributes[path] = string(value)
	if r.Method == http.MethodDelete {
		delete(attributes, path)
	}
	size := 0
	for name, text := range attributes {
		size += len(name) + len(text)
	}
	if size > guestLimit {
		http.Error(w, "the guest attributes are too large", http.StatusRequestEntityTooLarge)
		return
	}
	if err := files.WriteVolatileJSON(instance.GuestFile, attributes); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	s.announce()
}
