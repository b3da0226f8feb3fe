package secret

import "strings"

// literalIndex finds many strings of two bytes or more in one pass, in any ASCII letter case.
// It is a table of their first two bytes, which costs far less to build than an automaton: every command builds one.
type literalIndex struct {
	literals []string
	// bucketOf gives, for two bytes, the number of the bucket with the literals that start so. Zero is none.
	bucketOf [1 << 16]uint16
	buckets  [][]int
}

func newLiteralIndex(literals []string) *literalIndex {
	index := &literalIndex{literals: literals, buckets: make([][]int, 1)}
	for number, literal := range literals {
		key := pair(literal[0], literal[1])
		if index.bucketOf[key] == 0 {
			index.bucketOf[key] = uint16(len(index.buckets))
			index.buckets = append(index.buckets, nil)
		}
		bucket := index.bucketOf[key]
		index.buckets[bucket] = append(index.buckets[bucket], number)
	}
	return index
}

// pair folds letter case by setting one bit. Other bytes that this makes equal are told apart later.
func pair(first, second byte) uint16 { return uint16(first)<<8 | uint16(second) | 0x2020 }

// each passes on the position and the number of every literal in a text.
func (x *literalIndex) each(text string, found func(at, number int)) {
	for at := 0; at+1 < len(text); at++ {
		bucket := x.bucketOf[pair(text[at], text[at+1])]
		if bucket == 0 {
			continue
		}
		for _, number := range x.buckets[bucket] {
			literal := x.literals[number]
			end := at + len(literal)
			if end <= len(text) && text[end-1]|0x20 == literal[len(literal)-1]|0x20 && strings.EqualFold(text[at:end], literal) {
				found(at, number)
			}
		}
	}
}
