package term

import (
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Context prints what agents get in a workspace.
func (p *Printer) Context(catalog *pb.Catalog) {
	width := p.outScreen.width()
	var instructions, skills, servers []string
	for _, name := range catalog.GetInstructionFiles() {
		instructions = append(instructions, draw.Hang(gap, draw.Name(name), width)...)
	}
	for _, skill := range catalog.GetSkills() {
		skills = append(skills, draw.Hang(gap, draw.Line(skill.GetName())+gap+draw.Faint.On(draw.Name(skill.GetPath())), width)...)
		skills = append(skills, draw.Hang(gap+gap, draw.Line(text.Brief(skill.GetDescription(), 2*briefBytes)), width)...)
		skills = append(skills, warnings(gap+gap, skill.GetWarnings(), width)...)
	}
	for _, server := range catalog.GetServers() {
		servers = append(servers, draw.Hang(gap, draw.Line(server.GetName())+gap+draw.Faint.On(draw.Name(server.GetPath())), width)...)
		byEffect := map[pb.Effect][]string{}
		for _, name := range server.GetTools() {
			effect := tool.Find(catalog.GetTools(), name).GetEffect()
			byEffect[effect] = append(byEffect[effect], name)
		}
		for _, line := range [][2]string{
			{"reads: ", strings.Join(byEffect[pb.Effect_EFFECT_READS], ", ")}, {"acts: ", strings.Join(byEffect[pb.Effect_EFFECT_ACTS], ", ")}, {"failed: ", server.GetError()},
		} {
			if line[1] != "" {
				servers = append(servers, draw.Hang(gap+gap+draw.Faint.On(line[0]), draw.Line(line[1]), width)...)
			}
		}
	}
	shell := "none: " + catalog.GetNoShell()
	if tool.Find(catalog.GetTools(), tool.Shell) != nil {
		shell = "offered; 'errand doctor' tries its sandbox"
	}
	titled := func(title string, lines []string) []string {
		if len(lines) == 0 {
			lines = []string{gap + "none"}
		}
		return append([]string{draw.Bold.On(title)}, lines...)
	}
	p.out(sections(titled("Instructions", instructions), titled("Skills", skills), titled("MCP servers", servers),
		titled("Shell", draw.Hang(gap, draw.Line(shell), width)), skipped(catalog, width), warnings("", catalog.GetWarnings(), width))...)
}

func skipped(catalog *pb.Catalog, width int) (lines []string) {
	for _, file := range catalog.GetSkipped() {
		lines = append(lines, draw.Hang(draw.Yellow.On("skipped: "), draw.Name(file.GetPath())+": "+draw.Line(file.GetReason()), width)...)
	}
	return lines
}
