package patch

import "io/fs"

// Modes as git and FileChange write them.
const (
	regularBits = 0o100000
	// NewFileMode is that of a file that an agent creates, before the person's umask narrows it.
	NewFileMode = 0o666
	// LinkMode is that of every link.
	LinkMode = 0o120000
)

// Mode returns a file's mode as a FileChange has it.
func Mode(mode fs.FileMode) uint32 {
	if mode&fs.ModeSymlink != 0 {
		return LinkMode
	}
	return regularBits | uint32(mode.Perm())
}

// FileMode is the reverse of Mode. Zero, a mode that a change leaves alone, gives otherwise.
func FileMode(mode uint32, otherwise fs.FileMode) fs.FileMode {
	switch mode {
	case 0:
		return otherwise
	case LinkMode:
		return fs.ModeSymlink
	}
	return fs.FileMode(mode).Perm()
}

// Modes returns the two modes of a FileChange, which are zero unless there is something to tell.
func Modes(before, after File) (baseMode, mode uint32) {
	switch {
	case before.Exists && before.IsLink(), after.Exists && after.IsLink():
	case before.Exists && after.Exists && before.Mode != after.Mode:
	case !before.Exists && after.Exists && after.Mode|0o022 != NewFileMode:
	default:
		return 0, 0
	}
	if before.Exists {
		baseMode = Mode(before.Mode)
	}
	if after.Exists {
		mode = Mode(after.Mode)
	}
	return baseMode, mode
}
