package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/iam/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	computeAdmin = "roles/compute.admin"
	storageAdmin = "roles/storage.admin"
	accountUser  = "roles/iam.serviceAccountUser"
	actAs        = "iam.serviceAccounts.actAs"
	// caller stands for the member in a remedy, since an access token does not say whose it is.
	caller         = "user:$(gcloud config get-value account)"
	defaultAccount = "default"
)

func grant(project, member, role string) string {
	return fmt.Sprintf(`gcloud projects add-iam-policy-binding %s --member="%s" --role=%s`, project, member, role)
}

func enable(project, api string) string {
	return fmt.Sprintf("gcloud services enable %s.googleapis.com --project=%s", api, project)
}

// diagnoseAccess implements cloud.Remote.DiagnoseAccess.
func diagnoseAccess(err error) findings {
	unchosen, ok := errors.AsType[noProject](err)
	if !ok {
		return failed("credentials", strings.TrimSuffix(err.Error(), "; "+loginAdvice), loginAdvice)
	}
	found := failed("project", unchosen.Error(), "give --project one of: gcloud projects list")
	if unchosen.credentials != nil {
		return append(diagnoseAccess(unchosen.credentials), found...)
	}
	return found
}

// reach is what the first calls of any command have found.
type reach struct {
	findings
	signedIn, compute, hasBucket bool
}

func (d *diagnosis) checkReach(ctx context.Context) (r reach) {
	_, err := d.list(ctx, d.project, healthChecks, "name eq "+d.prefix+recordSuffix)
	if has[tokenError](err) || refused(err, http.StatusUnauthorized) {
		return reach{findings: failed("credentials", statementOf(err), loginAdvice)}
	}
	if _, answered := errors.AsType[*failure](err); err != nil && !answered {
		return reach{findings: failed("Compute Engine", err.Error(), "check this computer's way to "+d.computeURL)}
	}
	buckets, storageErr := d.buckets(ctx, d.bucket())
	return reach{
		slices.Concat(passed("credentials", "Google accepts them"),
			d.judgeAPI("Compute Engine", "compute", computeAdmin, err), d.judgeAPI("Cloud Storage", "storage", storageAdmin, storageErr)),
		true, err == nil, len(buckets) > 0,
	}
}

func (d *diagnosis) judgeAPI(name, api, role string, err error) findings {
	project := d.project
	switch f, _ := errors.AsType[*failure](err); {
	case err == nil:
		return passed(name, "its API answers in project %s", project)
	case f != nil && f.apiDisabled():
		return failed(name, f.statement(), enable(project, api))
	case errors.Is(err, cloud.ErrDenied), isNotFound(err):
		return failed(name, statementOf(err), "check the project's name with gcloud projects list, then: "+grant(project, caller, role))
	}
	return failed(name, err.Error(), "")
}

// unasked is the finding of a check that needs Resource Manager, which a cluster does not.
func (d *diagnosis) unasked(name, role string, err error) findings {
	remedy := grant(d.project, caller, role)
	if f, ok := errors.AsType[*failure](err); ok && f.apiDisabled() {
		remedy = enable(d.project, "cloudresourcemanager")
	} else if !errors.Is(err, cloud.ErrDenied) {
		remedy = "to look yourself: gcloud projects get-iam-policy " + d.project
	}
	return warned(name, "not checked: "+statementOf(err), remedy)
}

// lacking only warns for a cluster that exists: most changes need few rights, and it may have them in ways that cannot be seen.
func (d *diagnosis) lacking(name, detail, remedy string) findings {
	return findings{{Name: name, Detail: detail, Remedy: remedy, OK: d.id != ""}}
}

// right is some permissions in a project, and the role that has them.
type right struct{ project, role, permissions string }

// neededRights leaves out what may be granted on a resource that exists, which a question about the project would miss.
func (d *diagnosis) neededRights(hasBucket bool) []right {
	own, network := d.project, d.network.project
	rights := []right{{own, computeAdmin, `compute.instances.create compute.instances.delete compute.instances.list compute.instances.setMetadata
		compute.instances.getGuestAttributes compute.disks.create compute.addresses.create compute.healthChecks.create compute.regionHealthChecks.create
		compute.regionBackendServices.create compute.forwardingRules.create compute.instanceGroups.create compute.instanceTemplates.create
		compute.instanceGroupManagers.create`}}
	ofNetwork := "compute.firewalls.create"
	if d.networkFound == nil && d.subnetFound == nil {
		ofNetwork += " compute.networks.create"
	}
	if d.subnetFound == nil {
		ofNetwork += " compute.subnetworks.create"
	}
	if network == own {
		rights[0].permissions += " " + ofNetwork
	} else {
		rights = append(rights, right{network, computeAdmin, ofNetwork})
	}
	// Owners and editors have their rights on objects from each bucket, not from the project.
	if !hasBucket {
		rights = append(rights, right{own, storageAdmin, "storage.buckets.create"})
	}
	return rights
}

func (d *diagnosis) checkCaller(ctx context.Context, r reach) (found findings) {
	const name = "your permissions"
	for _, needed := range d.neededRights(r.hasBucket) {
		missing, err := d.missingInProject(ctx, needed.project, strings.Fields(needed.permissions)...)
		if err != nil {
			return append(found, d.unasked(name, "roles/browser", err)...)
		}
		if len(missing) > 0 {
			found = append(found, d.lacking(name, fmt.Sprintf("project %s does not grant %s", needed.project, abridge(missing)), grant(needed.project, caller, needed.role))...)
		}
	}
	if found = append(found, d.checkActingAs(ctx, name)...); found == nil {
		return passed(name, "they cover the machines, the network, the bucket and the machines' accounts")
	}
	return found
}

func abridge(words []string) string {
	const shown = 3
	if len(words) <= shown {
		return strings.Join(words, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(words[:shown], ", "), len(words)-shown)
}

func (c *client) missingInProject(ctx context.Context, project string, permissions ...string) ([]string, error) {
	request := &cloudresourcemanager.TestIamPermissionsRequest{Permissions: permissions}
	held, err := ask(ctx, c, c.projects.TestIamPermissions(project, request).Context(ctx).Do)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(permissions, func(permission string) bool { return slices.Contains(held.Permissions, permission) }), nil
}

// checkActingAs asks the accounts themselves too, though that API is often not enabled.
func (d *diagnosis) checkActingAs(ctx context.Context, name string) (found findings) {
	missing, err := d.missingInProject(ctx, d.project, actAs)
	granted, remedy := err == nil && len(missing) == 0, grant(d.project, caller, accountUser)
	accounts, err := d.machineAccounts(ctx, d.layout)
	if err != nil && !granted {
		return warned(name, "the project does not grant "+actAs+", which is needed on the machines' account", remedy)
	}
	for _, account := range slices.Compact(accounts) {
		request := &iam.TestIamPermissionsRequest{Permissions: []string{actAs}}
		switch held, err := ask(ctx, d.client, d.accounts.TestIamPermissions("projects/-/serviceAccounts/"+account, request).Context(ctx).Do); {
		case isNotFound(err):
			found = append(found, d.lacking(name, "there is no service account "+account,
				"set gce.master.serviceAccount and gce.node.serviceAccount to one of: gcloud iam service-accounts list --project="+d.project)...)
		case err != nil && !granted:
			found = append(found, warned(name, fmt.Sprintf("the project does not grant %s, and %s does not say: %s", actAs, account, statementOf(err)), remedy)...)
		case err == nil && len(held.Permissions) == 0:
			found = append(found, d.lacking(name, fmt.Sprintf("you may not make machines that act as %s (%s)", account, actAs), remedy)...)
		}
	}
	return found
}

// machineAccounts returns the masters' account, then the workers'.
func (c *client) machineAccounts(ctx context.Context, l *layout) ([]string, error) {
	accounts := []string{l.spec.GCE.Master.ServiceAccount, l.spec.GCE.Node.ServiceAccount}
	if !slices.Contains(accounts, defaultAccount) {
		return accounts, nil
	}
	project, err := read(ctx, c, c.compute.Projects.Get(l.project).Fields("defaultServiceAccount").Context(ctx).Do)
	if err != nil {
		return nil, fmt.Errorf("get project %s: %w", l.project, err)
	}
	for i, account := range accounts {
		if account == defaultAccount {
			accounts[i] = project.DefaultServiceAccount
		}
	}
	return accounts, nil
}

// checkMastersAccount reads the project's policy. In organizations made since May 2024, the default account has no role.
func (d *diagnosis) checkMastersAccount(ctx context.Context) findings {
	const name = "masters' permissions"
	project := d.project
	accounts, err := d.machineAccounts(ctx, d.layout)
	if err != nil {
		return d.unanswered(name, err)
	}
	member := "serviceAccount:" + accounts[0]
	request := &cloudresourcemanager.GetIamPolicyRequest{Options: &cloudresourcemanager.GetPolicyOptions{RequestedPolicyVersion: 3}}
	policy, err := ask(ctx, d.client, d.projects.GetIamPolicy(project, request).Context(ctx).Do)
	if err != nil {
		return warned(name, "not checked: "+statementOf(err), "unless they have the role: "+grant(project, member, computeAdmin))
	}
	own, possible := rolesOf(policy, member)
	holds := func(role string) bool {
		return slices.ContainsFunc(own, func(held string) bool { return held == role || isBroad(held) })
	}
	var found findings
	detail, remedy := fmt.Sprintf("%s lacks %s, which joins, routes and load balancers need", accounts[0], computeAdmin), grant(project, member, computeAdmin)
	switch {
	case holds(computeAdmin):
	case slices.ContainsFunc(possible, mayManageMachines), d.layout.spec.GCE.Master.ServiceAccount != defaultAccount:
		found = warned(name, detail+", unless another role, a group or a folder grants as much", remedy)
	default:
		found = d.lacking(name, detail, "name it in gce.master.serviceAccount if a folder grants it the role, or else: "+remedy)
	}
	if d.layout.spec.Addons.Enabled[config.AddonPDCSI] && !holds(accountUser) {
		found = append(found, warned(name, fmt.Sprintf("%s attaches claims' disks only if it may act as %s", accounts[0], accounts[1]), grant(project, member, accountUser))...)
	}
	if found == nil {
		return passed(name, "%s has %s", accounts[0], strings.Join(own, ", "))
	}
	return found
}

// rolesOf returns the roles that a member has for sure, and those too that it may have through a group.
func rolesOf(policy *cloudresourcemanager.Policy, member string) (own, possible []string) {
	isCrowd := func(other string) bool {
		return strings.HasPrefix(other, "group:") || strings.HasPrefix(other, "principalSet:")
	}
	for _, binding := range policy.Bindings {
		named := slices.Contains(binding.Members, member)
		if named && binding.Condition == nil {
			own = append(own, binding.Role)
		}
		if named || slices.ContainsFunc(binding.Members, isCrowd) {
			possible = append(possible, binding.Role)
		}
	}
	return own, possible
}

func isBroad(role string) bool {
	return slices.Contains([]string{"roles/owner", "roles/editor", "roles/admin", "roles/writer"}, role)
}

func mayManageMachines(role string) bool {
	custom := !strings.HasPrefix(role, "roles/")
	return custom || isBroad(role) || strings.HasPrefix(role, "roles/compute.") && !strings.HasSuffix(role, "iewer")
}

// checkConstraints asks for the organization's policies that would stop a machine from being made or reached.
func (d *diagnosis) checkConstraints(ctx context.Context) (found findings) {
	const name = "organization"
	needs := [][2]string{{"compute.vmExternalIpAccess", "masters need an external address"}, {"compute.disableGuestAttributesAccess", "agents publish their keys as guest attributes"}}
	if !d.layout.spec.Network.IPAliases {
		needs = append(needs, [2]string{"compute.vmCanIpForward", "machines forward for their pods, unless network.ipAliases is set"})
	}
	for _, need := range needs {
		request := &cloudresourcemanager.GetEffectiveOrgPolicyRequest{Constraint: "constraints/" + need[0]}
		policy, err := ask(ctx, d.client, d.projects.GetEffectiveOrgPolicy("projects/"+d.project, request).Context(ctx).Do)
		if err != nil {
			return append(found, d.unasked(name, "roles/orgpolicy.policyViewer", err)...)
		}
		if policy.BooleanPolicy != nil && policy.BooleanPolicy.Enforced || policy.ListPolicy != nil && policy.ListPolicy.AllValues == "DENY" {
			found = append(found, d.lacking(name, fmt.Sprintf("it enforces %s, and %s", need[0], need[1]),
				fmt.Sprintf("have its administrator run: gcloud org-policies reset %s --project=%s", need[0], d.project))...)
		}
	}
	if found == nil {
		return passed(name, "no policy forbids external addresses, forwarding or guest attributes")
	}
	return found
}
