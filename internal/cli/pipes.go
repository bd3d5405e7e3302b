package cli

import (
	"os"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/base/terminal"
	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// pipePatience is how long a settings pipe is waited for without --timeout. The provider, whose default would apply,
// is among those settings.
const pipePatience = 5 * time.Minute

// checkArchives refuses a pipe that the settings or an earlier archive use up.
func (a *app) checkArchives(sources []string) error {
	for i, source := range sources {
		taken := slices.Concat([]string{a.settings.file, a.settings.envFile}, sources[:i])
		if slices.ContainsFunc(taken, func(other string) bool { return userfile.SameStream(other, source) }) {
			return usagef("%s can be read only once, and is named twice among the archives, --config and --env-file; put one of them in a file",
				userfile.Name(source))
		}
	}
	return nil
}

// warnOfSpentStdin is for commands that hand standard input on to another program.
func (a *app) warnOfSpentStdin() {
	if a.settings.files.UsedUp("-") && !terminal.Is(os.Stdin) {
		a.warnf("standard input held the settings, so the command gets none; to give it input, put the settings in a file")
	}
}
