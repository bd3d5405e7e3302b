package gcesim

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

// The members of the project's policy that tests need. Only the owner has a role at first, as in an organization's
// newer projects.
const (
	owner = "user:owner@example.com"
	// User has the token UserToken.
	User      = "user:newcomer@example.com"
	UserToken = "simulated-user"
	// Machines is the account that VMs get by default.
	Machines = "serviceAccount:" + DefaultAccount
)

const actAs = "iam.serviceAccounts.actAs"

// roles holds patterns of each role's permissions.
var roles = map[string][]string{
	"roles/owner":                  {"*"},
	"roles/editor":                 {"compute.*", "resourcemanager.projects.get*", "storage.buckets.list", actAs},
	"roles/compute.admin":          {"compute.*"},
	"roles/compute.viewer":         {"compute.*.get*", "compute.*.list*"},
	"roles/storage.admin":          {"storage.*"},
	"roles/iam.serviceAccountUser": {actAs},
	"roles/browser":                {"resourcemanager.projects.getIamPolicy"},
}

// SetRoles replaces a member's roles in the project.
func (s *Simulator) SetRoles(member string, roles ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.policy[member] = roles
}

func (s *Simulator) allows(member, permission string) bool {
	for _, role := range s.policy[member] {
		for _, pattern := range roles[role] {
			if matches, _ := path.Match(pattern, permission); matches {
				return true
			}
		}
	}
	return false
}

// permissions returns what a call needs at least.
func (r *request) permissions() []string {
	resource := strings.Replace(strings.TrimSuffix(r.method, r.verb), "cloudresourcemanager.", "resourcemanager.", 1)
	switch {
	case r.verb == "testIamPermissions", strings.HasPrefix(r.method, "compute.images."):
		return nil
	case r.method == "compute.instances.insert", r.method == "compute.instanceTemplates.insert":
		return []string{resource + "create", actAs}
	case r.verb == "insert":
		return []string{resource + "create"}
	case r.verb == "aggregatedList":
		return []string{resource + "list"}
	case r.verb == "getEffectiveOrgPolicy":
		return []string{"orgpolicy.policy.get"}
	}
	return []string{resource + r.verb}
}

const instanceToken = "instance-"

// AccessToken returns the token that an instance's metadata server hands out.
func AccessToken(vm *compute.Instance) string { return fmt.Sprint(instanceToken, vm.Id) }

func (s *Simulator) authenticate(r *request) *refusal {
	token := strings.TrimPrefix(r.header.Get("Authorization"), "Bearer ")
	if r.member = map[string]string{OwnerToken: owner, UserToken: User}[token]; r.member != "" {
		return nil
	}
	id, _ := strconv.ParseUint(strings.TrimPrefix(token, instanceToken), 10, 64)
	vm := lookup[compute.Instance](s, s.instancePaths[id])
	if vm == nil || AccessToken(vm) != token || vm.Status != running || len(vm.ServiceAccounts) == 0 {
		return refuse(http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
	}
	r.member = "serviceAccount:" + vm.ServiceAccounts[0].Email
	if !slices.ContainsFunc(s.api.methods[r.method].Scopes, func(scope string) bool { return slices.Contains(vm.ServiceAccounts[0].Scopes, scope) }) {
		return refuse(http.StatusForbidden, "insufficientPermissions", "Request had insufficient authentication scopes.")
	}
	return nil
}

func (s *Simulator) authorize(r *request) *refusal {
	if err := s.authenticate(r); err != nil {
		return err
	}
	if api, _, _ := strings.Cut(r.method, "."); slices.Contains(s.limits.DisabledAPIs, api) {
		return refuse(http.StatusForbidden, "accessNotConfigured", "The API %s.googleapis.com has not been used in project %s before or it is disabled.", api, Project)
	}
	if project, ok := r.params["project"]; ok && project != Project && !strings.HasPrefix(r.method, "compute.images.") {
		return refuse(http.StatusForbidden, "forbidden", "Required '%s' permission for 'projects/%s'", r.method, project)
	}
	if b := s.buckets[r.params["bucket"]]; b != nil && r.method == "storage.objects.get" && b.readableBy(r.member) {
		return nil
	}
	for _, permission := range r.permissions() {
		if !s.allows(r.member, permission) {
			return refuse(http.StatusForbidden, "forbidden", "Required '%s' permission for 'projects/%s/%s'", permission, Project, r.path)
		}
	}
	return nil
}

// serveAccess answers the calls of Resource Manager and IAM. Their generated packages would only slow the build.
func (s *Simulator) serveAccess(r *request) (any, *refusal) {
	resource := r.params["resource"]
	if project := strings.TrimPrefix(resource, "projects/"); project != Project && !strings.HasPrefix(r.method, "iam.") {
		return nil, refuse(http.StatusForbidden, "forbidden", "The caller does not have permission")
	}
	switch r.method {
	case "iam.projects.serviceAccounts.testIamPermissions":
		if _, known := s.policy["serviceAccount:"+path.Base(resource)]; !known {
			return nil, refuse(http.StatusNotFound, "notFound", "Unknown service account")
		}
		fallthrough
	case "cloudresourcemanager.projects.testIamPermissions":
		asked := decode[struct{ Permissions []string }](r).Permissions
		if len(asked) > 100 {
			return nil, invalid("At most 100 permissions can be tested at once")
		}
		// An owner's rights on objects come from each bucket's own policy.
		return map[string]any{"permissions": slices.DeleteFunc(asked, func(permission string) bool {
			return !s.allows(r.member, permission) || r.member == owner && strings.HasPrefix(permission, "storage.objects.")
		})}, nil
	case "cloudresourcemanager.projects.getIamPolicy":
		var bindings []any
		for _, member := range slices.Sorted(maps.Keys(s.policy)) {
			for _, role := range s.policy[member] {
				bindings = append(bindings, map[string]any{"role": role, "members": []string{member}})
			}
		}
		return map[string]any{"bindings": bindings}, nil
	case "cloudresourcemanager.projects.getEffectiveOrgPolicy":
		constraint := decode[struct{ Constraint string }](r).Constraint
		enforced := slices.Contains(s.limits.Constraints, strings.TrimPrefix(constraint, "constraints/"))
		if strings.HasPrefix(constraint, "constraints/compute.vm") {
			return map[string]any{"listPolicy": map[string]any{"allValues": map[bool]string{true: "DENY", false: "ALLOW"}[enforced]}}, nil
		}
		return map[string]any{"booleanPolicy": map[string]any{"enforced": enforced}}, nil
	}
	return nil, unsupported(r)
}

// checkConstraints applies the organization's policy to a new instance.
func (s *Simulator) checkConstraints(v *compute.Instance) *refusal {
	uses := map[string]bool{"compute.vmExternalIpAccess": len(v.NetworkInterfaces[0].AccessConfigs) > 0, "compute.vmCanIpForward": v.CanIpForward}
	for _, constraint := range s.limits.Constraints {
		if uses[constraint] {
			return refuse(http.StatusBadRequest, "conditionNotMet", "Constraint constraints/%s violated for project %s.", constraint, Project)
		}
	}
	return nil
}
