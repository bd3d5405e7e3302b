//go:build linux

package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/files"
)

type span struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Args     map[string]string `json:"args"`
}

// drawTimeline turns a trace of kube-up into an SVG picture, with a row for each step long enough to see.
func drawTimeline(tracePath, picturePath string) error {
	const left, width, rowHeight, shortest, second = 380.0, 520.0, 18, 50e3, 1e6
	var trace struct {
		Events []span `json:"traceEvents"`
	}
	if err := files.ReadJSON(tracePath, &trace); err != nil {
		return err
	}
	owners, end := map[int]string{}, 0.0
	for _, event := range trace.Events {
		if end = max(end, event.Start+event.Duration); event.Phase == "M" {
			owners[event.Process] = strings.TrimPrefix(event.Args["name"], "kubernetes-")
		}
	}
	steps := slices.DeleteFunc(trace.Events, func(event span) bool { return event.Duration < shortest })
	slices.SortStableFunc(steps, func(a, b span) int { return cmp.Compare(owners[a.Process], owners[b.Process]) })
	height := (len(steps) + 2) * rowHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12">`+"\n", left+width+20, height)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for at := 0.0; at <= end; at += second {
		fmt.Fprintf(&svg, `<line x1="%.1[1]f" x2="%.1[1]f" y1="16" y2="%d" stroke="#ddd"/><text x="%.1[1]f" y="12" text-anchor="middle">%.0[3]f s</text>`+"\n",
			left+at/end*width, height, at/second)
	}
	colours := []string{"#4c78a8", "#f58518", "#54a24b", "#b279a2"}
	for row, step := range steps {
		y := (row + 1) * rowHeight
		fmt.Fprintf(&svg, `<text x="4" y="%d">%s</text><rect x="%.1f" y="%d" width="%.1f" height="13" fill="%s"/>`+"\n",
			y+14, html.EscapeString(owners[step.Process]+": "+step.Name), left+step.Start/end*width, y+3, step.Duration/end*width, colours[step.Process%len(colours)])
	}
	return files.Write(picturePath, []byte(svg.String()+"</svg>\n"), 0o644)
}
