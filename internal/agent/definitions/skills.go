package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// Each skill's description is part of every request.
	maxSkills           = 200
	maxDescriptionRunes = 1024
	// maxSkillDepth lets a collection keep its skills in folders by subject.
	maxSkillDepth = 3
)

// skillFolders are in order of precedence, in the workspace and then in the home folder.
var skillFolders = []string{ownRoot + "/skills", ".agents/skills", ".claude/skills"}

var errManual = errors.New("it is for people only, by its disable-model-invocation key")

// Skill is a folder with a SKILL.md in it.
type Skill struct {
	*pb.Skill
	// Body is the text below the front matter.
	Body string
	// Files is its folder.
	Files fs.FS
}

// FindSkill returns the skill with a name, however that is cased, or nil.
func FindSkill(skills []*Skill, name string) *Skill {
	if at := slices.IndexFunc(skills, func(skill *Skill) bool { return nameKey(skill.GetName()) == nameKey(name) }); at >= 0 {
		return skills[at]
	}
	return nil
}

// LoadSkills returns the skills of a workspace and its user. One that cannot be used spoils nothing else.
func LoadSkills(s Sources) (skills []*Skill, skipped []*pb.SkippedFile) {
	var search func(t tree, dir string, depth int)
	search = func(t tree, dir string, depth int) {
		entries, _ := fs.ReadDir(t.files, dir) // what is no folder holds no skill
		at := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return strings.EqualFold(entry.Name(), "SKILL.md") })
		if at < 0 {
			for _, entry := range entries {
				if depth < maxSkillDepth && !entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
					search(t, path.Join(dir, entry.Name()), depth+1)
				}
			}
			return
		}
		name := path.Join(dir, entries[at].Name())
		skill, err := readSkill(t, name)
		if err == nil && len(skills) == maxSkills {
			err = fmt.Errorf("past the limit of %d skills", maxSkills)
		}
		if err != nil {
			skipped = append(skipped, &pb.SkippedFile{Path: t.shown(name), Reason: oneLine(cause(err))})
		} else if holder := FindSkill(skills, skill.GetName()); holder == nil {
			skills = append(skills, skill)
		} else if holder.Body != skill.Body { // teams link one folder of skills under each tool's name
			skipped = append(skipped, &pb.SkippedFile{Path: t.shown(name), Reason: "shadowed by " + holder.GetPath() + ", which has the same name"})
		}
	}
	for _, t := range []tree{s.workspace(), own(s.Home)} {
		for _, dir := range skillFolders {
			search(t, dir, 0)
		}
		for _, name := range markdownFiles(t, commandsFolder) {
			if command, err := readSkill(t, name); err != nil {
				skipped = append(skipped, &pb.SkippedFile{Path: t.shown(name), Reason: oneLine(cause(err))})
			} else if FindSkill(skills, command.GetName()) == nil && len(skills) < maxSkills {
				skills = append(skills, command)
			}
		}
	}
	return skills, skipped
}

func readSkill(t tree, name string) (*Skill, error) {
	content, err := t.read(name)
	if err != nil {
		return nil, err
	}
	doc, err := parse(name, content)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, f := range slices.Backward(doc.fields) {
		values[canonicalKey(f.key)] = oneLine(f.value.Value)
	}
	skill := &Skill{Body: strings.TrimSpace(doc.body), Skill: &pb.Skill{
		Name: clip(cmp.Or(values[keyName], oneLine(path.Base(path.Dir(name)))), maxNameRunes), Path: t.shown(name), Warnings: doc.warnings,
	}}
	command := isCommand(skill.Skill)
	if command {
		skill.Name = clip(oneLine(strings.TrimSuffix(path.Base(name), path.Ext(name))), maxNameRunes)
		skill.Body = strings.ReplaceAll(skill.Body, "$ARGUMENTS", "(what the user wrote after the command)")
	}
	switch {
	case isTrue(values[keyManual]) && !command:
		return nil, errManual
	case skill.Body == "":
		return nil, errors.New("it has no instructions: write them below the front matter")
	case values[keyDescription] == "" && !command:
		skill.Warnings = append(skill.Warnings, "it has no description, so agents are shown the start of its text: say when to use it")
	}
	if strings.ContainsRune(content, utf8.RuneError) {
		skill.Warnings = append(skill.Warnings, "some characters could not be read: save the file as UTF-8")
	}
	skill.Description = clip(cmp.Or(values[keyDescription], oneLine(clip(skill.Body, maxSummaryRunes))), maxDescriptionRunes)
	skill.Files, err = fs.Sub(t.files, path.Dir(name))
	return skill, err
}

// isCommand holds for a skill that is a slash command. Agents are not told of it until a person names it.
func isCommand(skill *pb.Skill) bool {
	return strings.Contains("/"+skill.GetPath(), "/"+commandsFolder+"/")
}

// skillListRunes is about what the descriptions of all skills may add to each request.
const skillListRunes = 8000

// listedSkills returns those that agents are told of, with shorter descriptions if they are many.
func listedSkills(all []*pb.Skill) (listed []*pb.Skill) {
	all = slices.DeleteFunc(slices.Clone(all), isCommand)
	for _, skill := range all {
		listed = append(listed, &pb.Skill{Name: skill.GetName(), Description: clip(skill.GetDescription(), max(60, skillListRunes/len(all)))})
	}
	return listed
}
