package layer

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxSearched bounds the search of ignored folders, which goes from their tops down.
const maxSearched = 5000

// Wrote reports whether the command left something at a touched path. A closed folder is gone again by now.
func (l *Layer) Wrote(name string) bool {
	there := StampOf(l.path(name))
	return strings.HasSuffix(name, "/") || there.exists() && !there.whiteout() && !there.folder() && l.reaches(name)
}

// AmongIgnored returns an ignored path to which the last command moved one of these files, or "".
func (l *Layer) AmongIgnored(files []workspace.File) string {
	bySize := map[int64][]workspace.File{}
	for _, file := range files {
		if size := int64(len(file.Content)); size > 0 { // empty files are all alike
			bySize[size] = append(bySize[size], file)
		}
	}
	queue, started := slices.Sorted(maps.Keys(l.ignored)), l.shownAt.Add(-clockTick).UnixNano()
	for at := 0; at < len(queue) && len(bySize) > 0; at++ {
		name := queue[at]
		switch there := StampOf(l.path(name)); {
		case there.folder() && len(queue) < len(l.ignored)+maxSearched:
			entries, _ := os.ReadDir(l.path(name))                             // a command may have closed it
			for _, entry := range entries[:min(len(entries), maxSearched/5)] { // one large folder must not use it all up
				queue = append(queue, name+"/"+entry.Name())
			}
		case bySize[there.size] == nil, there == l.placed[name].stamp:
		case there.changed > started, l.left[there.inode]: // a file whose folder is moved keeps its times
			found, _ := l.read(name)
			if slices.ContainsFunc(bySize[there.size], func(file workspace.File) bool { return bytes.Equal(file.Content, found.Content) }) {
				return name
			}
		}
	}
	return ""
}
