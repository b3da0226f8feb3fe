package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Lines is Read for a file too large to hold. It passes on each line that is not blank, trimmed, with
// its number as an editor counts it. If a line is the cause of its error, it returns that line's number.
func Lines(r io.Reader, limit int64, lineLimit int, each func(number int, line string) error) (int, error) {
	limited := &io.LimitedReader{R: r, N: limit + 1}
	scanner := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, min(lineLimit, 64<<10)), lineLimit)
	cutter := lineCutter{number: 1}
	scanner.Split(cutter.cut)
	for scanner.Scan() && limited.N > 0 {
		if line := bytes.TrimSpace(scanner.Bytes()); len(line) > 0 {
			if err := each(cutter.number, string(bytes.ToValidUTF8(line, []byte("\uFFFD")))); err != nil {
				return cutter.number, err
			}
		}
	}
	switch {
	case limited.N == 0:
		return 0, TooLarge(limit)
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return cutter.number, fmt.Errorf("longer than the limit of %s", size(int64(lineLimit)))
	}
	return 0, scanner.Err()
}

// lineCutter cuts at LF, CRLF and CR, and passes over empty lines in bulk.
type lineCutter struct {
	number  int
	afterCR bool
	// searched is how much of an unfinished line is known to have no end, so that a long one is searched once.
	searched int
}

func (c *lineCutter) cut(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for ; advance < len(data) && (data[advance] == '\n' || data[advance] == '\r'); advance++ {
		if data[advance] == '\r' || !c.afterCR {
			c.number++
		}
		c.afterCR = data[advance] == '\r'
	}
	rest := data[advance:]
	end := len(rest)
	if at := bytes.IndexAny(rest[c.searched:], "\r\n"); at >= 0 {
		end = c.searched + at
	} else if !atEOF || end == 0 {
		c.searched = end
		return advance, nil, nil
	}
	c.afterCR, c.searched = false, 0
	return advance + end, rest[:end], nil
}
