package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
)

const (
	// sniffBytes is how far git looks for a NUL.
	sniffBytes   = 8000
	binaryHeader = "GIT binary patch\n"
	// bytesPerLine and base85 are those of git's binary patches.
	bytesPerLine = 52
	base85       = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
)

// Binary reports whether git would take any of the files for binary.
func Binary(files ...File) bool {
	return slices.ContainsFunc(files, func(file File) bool {
		return bytes.IndexByte(file.Content[:min(len(file.Content), sniffBytes)], 0) >= 0
	})
}

func writeBinary(out *bytes.Buffer, before, after File) {
	fmt.Fprintf(out, "index %x..%x\n%sliteral %d\n", objectName(before), objectName(after), binaryHeader, len(after.Content))
	var deflated bytes.Buffer
	writer := zlib.NewWriter(&deflated)
	_, _ = writer.Write(after.Content) // a buffer takes everything
	_ = writer.Close()
	for line := range slices.Chunk(deflated.Bytes(), bytesPerLine) {
		out.WriteByte(base85[9+len(line)]) // A to z, for 1 to 52
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			copy(padded[:], group)
			value := binary.BigEndian.Uint32(padded[:])
			for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
				out.WriteByte(base85[value/unit%85])
			}
		}
		out.WriteByte('\n')
	}
	out.WriteByte('\n')
}

// objectName is git's name for a content, which it checks before it applies a binary patch.
func objectName(file File) (name [sha1.Size]byte) {
	if !file.Exists {
		return name
	}
	return sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(file.Content)), file.Content...))
}

var binaryPart = regexp.MustCompile(`(?m)^index .*\n` + binaryHeader + `literal (\d+)\n(?:.+\n)*\n`)

// Readable returns a patch with a sentence in place of each binary content. Git cannot apply it.
func Readable(diff []byte) []byte {
	if !bytes.Contains(diff, []byte("\n"+binaryHeader)) {
		return diff
	}
	return binaryPart.ReplaceAll(diff, []byte("Binary content, not shown: $1 bytes after the change\n"))
}
