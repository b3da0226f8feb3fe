package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"

	"github.com/minio/highwayhash"
)

// This file reads nats-server's own files, which the server offers no way to check:
// at a bad record it cuts the rest of the file off, and says nothing.
//
// A block is a row of records, little-endian: length (4 bytes), sequence (8), time (8), subject's
// length (2), subject, headers' length (4, only if there are any), headers, data, checksum (8).
const (
	recordHead    = 22
	checksumBytes = 8
	// hasHeaders is a bit of a record's length.
	hasHeaders = 1 << 31
	// deletionMarks are the bits of a sequence that make its record stand for a deleted message.
	deletionMarks = 3 << 62
	// maxRecord is above the server's limit for a message.
	maxRecord = 2 << 20
)

var littleEndian = binary.LittleEndian

// checksummer makes the checksums of one block, or of one stream's settings and index.
type checksummer struct{ hash hash.Hash64 }

func newChecksummer(name string) checksummer {
	key := sha256.Sum256([]byte(name))
	digest, _ := highwayhash.New64(key[:]) // fails only for a key of another length
	return checksummer{digest}
}

func (c checksummer) sum(parts ...[]byte) []byte {
	c.hash.Reset()
	for _, part := range parts {
		c.hash.Write(part)
	}
	return c.hash.Sum(nil)
}

// block is what could be read of one file of messages.
type block struct {
	sound [][]byte
	// last is the highest sequence in the sound records.
	last    uint64
	damaged bool
	// torn is set if the file ends in the middle of a record or in zeros, as a crash, a full disk or a power cut leaves it.
	torn bool
}

// readBlock finds every sound record, also after a bad one.
func (c checksummer) readBlock(rest []byte) (b block) {
	for len(rest) > 0 {
		if record := c.firstRecord(rest); record != nil {
			b.sound, b.last = append(b.sound, record), max(b.last, littleEndian.Uint64(record[4:])&^deletionMarks)
			rest = rest[len(record):]
			continue
		}
		bad := rest
		for len(rest) > 0 && c.firstRecord(rest) == nil {
			rest = rest[1:]
		}
		b.torn = len(rest) == 0 && c.isTorn(bad)
		b.damaged = b.damaged || !b.torn
	}
	return b
}

// isTorn reports whether the unreadable end of a file is an unfinished write, and not damage.
func (c checksummer) isTorn(end []byte) bool {
	// A power cut can keep a file's new length and lose its new bytes, which then read as zeros.
	// Fewer zeros than a checksum has bytes may be the true end of a damaged record.
	if written := bytes.TrimRight(end, "\x00"); len(end)-len(written) >= checksumBytes {
		end = written
	}
	// No checksum covers a length, so a whole record whose length is wrong can look torn.
	return len(end) < recordHead || recordLength(end) > len(end) && recordLength(end) <= maxRecord && !c.verifies(end)
}

func recordLength(record []byte) int { return int(littleEndian.Uint32(record) &^ hasHeaders) }

func (c checksummer) firstRecord(data []byte) []byte {
	if len(data) < recordHead {
		return nil
	}
	if length := recordLength(data); length <= min(len(data), maxRecord) && c.verifies(data[:length]) {
		return data[:length]
	}
	return nil
}

func (c checksummer) verifies(record []byte) bool {
	end := len(record) - checksumBytes
	if end < recordHead {
		return false
	}
	subjectEnd := recordHead + int(littleEndian.Uint16(record[20:]))
	if subjectEnd > end {
		return false
	}
	body := record[subjectEnd:end]
	if littleEndian.Uint32(record)&hasHeaders != 0 {
		if len(body) < 4 || !headersEndAt(body[4:], littleEndian.Uint32(body)) {
			return false
		}
		body = body[4:]
	} else if misplacedSubjectEnd(record[recordHead:subjectEnd], body) {
		return false
	}
	return bytes.Equal(c.sum(record[4:20], record[recordHead:subjectEnd], body), record[end:])
}

// misplacedSubjectEnd checks the length of an event's subject, which no checksum covers. A stored
// event starts with the tag of its time, an asterisk, which no subject holds.
func misplacedSubjectEnd(subject, body []byte) bool {
	rest := bytes.TrimLeft(body, "abcdefghijklmnopqrstuvwxyz0123456789_.")
	return bytes.ContainsRune(subject, '*') || bytes.HasPrefix(rest, []byte("*")) && len(rest) < len(body) && !bytes.HasPrefix(subject, []byte("errand.blobs."))
}

// headersEndAt checks the length of a record's headers, which no checksum covers either.
func headersEndAt(body []byte, length uint32) bool {
	return int64(length) <= int64(len(body)) && bytes.HasSuffix(body[:length], []byte("\r\n\r\n"))
}

// settingsMatch reports whether a stream's meta.inf has the checksum in its meta.sum.
func (c checksummer) settingsMatch(settings, sum []byte) bool {
	return hex.EncodeToString(c.sum(settings)) == string(sum)
}

// lastIndexed returns the sequence that a stream had reached when its index was written.
// It is zero for an index that cannot be read, which the server makes anew.
func (c checksummer) lastIndexed(index []byte) (last uint64) {
	end := len(index) - checksumBytes
	if end < 2 || !bytes.Equal(c.sum(index[:end]), index[end:]) {
		return 0
	}
	// After two bytes of version: messages, bytes, first sequence, first time, last sequence.
	fields := bytes.NewReader(index[2:end])
	for range 5 {
		last, _ = binary.ReadUvarint(fields) // the checksum vouches for them
	}
	return last
}
