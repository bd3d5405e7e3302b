package cli

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
)

func (a *app) addonsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "addons", Short: "List, enable, disable and render addons", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.addonsListCommand(), a.addonsSwitchCommand("enable", "Install", true),
		a.addonsSwitchCommand("disable", "Remove", false), a.addonsRenderCommand())
	return command
}

func catalogueNames() (names []string) {
	for _, info := range addons.Catalogue() {
		names = append(names, info.Name)
	}
	return names
}

type addonRow struct {
	addons.Info
	Enabled bool `json:"enabled"`
	// Health is empty unless the addon is in a running cluster.
	Health string `json:"health,omitempty"`
}

func (a *app) addonsListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the catalogue and your own addons, with their health", Args: cobra.NoArgs}
	format := addFormatFlag(command)
	command.RunE = a.onCluster(func(ctx context.Context, c *driver.Cluster, _ []string) error {
		spec, err := c.Settings(ctx)
		var status driver.Status
		if errors.Is(err, fs.ErrNotExist) {
			spec, err = a.loadOffline(ctx)
		} else if err == nil {
			status, err = c.Status(ctx)
		}
		if err != nil {
			return err
		}
		list := addonRows(spec, status.Addons)
		rows := [][]any{{"NAME", "ENABLED", "HEALTH", "DESCRIPTION"}}
		for _, addon := range list {
			if !addon.Run {
				addon.Description += " (never run by this project)"
			}
			rows = append(rows, []any{addon.Name, yesNo(addon.Enabled), addon.Health, addon.Description})
		}
		return a.show(format, list, rows)
	})
	return command
}

func addonRows(spec config.Spec, statuses []addons.AddonStatus) (rows []addonRow) {
	for _, info := range addons.Catalogue() {
		rows = append(rows, addonRow{Info: info, Enabled: spec.Addons.Enabled[info.Name]})
	}
	for _, status := range statuses {
		if strings.HasPrefix(status.Name, "user/") {
			rows = append(rows, addonRow{Info: addons.Info{Name: status.Name, Description: "Your own", Run: true}, Enabled: true})
		}
		if at := slices.IndexFunc(rows, func(row addonRow) bool { return row.Name == status.Name }); at >= 0 {
			if rows[at].Health = status.Message; status.Healthy {
				rows[at].Health = "healthy"
			}
		}
	}
	return rows
}

func switchAddons(names []string, on bool) func(*config.Spec) {
	return func(spec *config.Spec) {
		enabled := map[string]bool{}
		maps.Copy(enabled, spec.Addons.Enabled)
		for _, name := range names {
			enabled[name] = on
		}
		spec.Addons.Enabled = enabled
	}
}

func (a *app) addonsSwitchCommand(verb, does string, on bool) *cobra.Command {
	return &cobra.Command{
		Use:       verb + " NAME...",
		Short:     does + " addons of the catalogue in an existing cluster",
		Args:      cobra.MinimumNArgs(1),
		ValidArgs: catalogueNames(),
		RunE: a.onCluster(func(ctx context.Context, c *driver.Cluster, names []string) error {
			for _, name := range names {
				if !slices.Contains(catalogueNames(), name) {
					return usagef("there is no addon %q: choose from %s", name, strings.Join(catalogueNames(), ", "))
				}
			}
			return c.Update(ctx, func(spec *config.Spec) error {
				switchAddons(names, on)(spec)
				return nil
			})
		}),
	}
}

func (a *app) addonsRenderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:       "render [NAME...]",
		Short:     "Print the manifests of the named addons, or of all that are enabled, with placeholder keys",
		ValidArgs: catalogueNames(),
		RunE: func(command *cobra.Command, names []string) error {
			inCatalogue := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(catalogueNames(), name) })
			a.settings.edit = func(spec *config.Spec) {
				if slices.Contains(names, config.AddonKubeDNS) {
					switchAddons([]string{config.AddonCoreDNS}, false)(spec)
				}
				if slices.Contains(names, "konnectivity-agent") {
					spec.Konnectivity.Enabled = true
				}
				switchAddons(inCatalogue, true)(spec)
			}
			spec, err := a.loadOffline(command.Context())
			if err != nil {
				return err
			}
			output, err := renderPlaceholder(spec, config.MasterPool)
			if err != nil {
				return err
			}
			return a.printAddons(output, names)
		},
	}
	a.settings.addShapeFlags(command)
	return command
}

func (a *app) printAddons(output render.Output, names []string) error {
	var text strings.Builder
	unmatched := slices.Clone(names)
	for _, file := range output.Files {
		path, isAddon := strings.CutPrefix(file.Path, nodeconfig.AddonDir+"/")
		within := func(name string) bool { return path == name || strings.HasPrefix(path, name+"/") }
		if isAddon && file.Kind == render.Regular && (len(names) == 0 || slices.ContainsFunc(names, within)) {
			text.WriteString("---\n# " + strconv.Quote(path) + "\n" + strings.TrimRight(string(file.Data), "\n") + "\n")
			unmatched = slices.DeleteFunc(unmatched, within)
		}
	}
	if len(unmatched) > 0 {
		return usagef("there is no addon %q: choose from %s", unmatched[0], strings.Join(catalogueNames(), ", "))
	}
	a.printf("%s", text.String())
	return nil
}
