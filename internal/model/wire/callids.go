package wire

import (
	"cmp"
	"regexp"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

var (
	messagesID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	shortID    = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

// callIDs renames the calls of a history whose ids a server would refuse, by form or as repeats.
// The same history always gets the same names, so the cache holds.
type callIDs struct {
	// form is nil for a server that takes any id.
	form *regexp.Regexp
	used map[string]bool
	// renamed is for the results of the latest reply.
	renamed map[string]string
}

func newCallIDs(q Quirks) callIDs {
	c := callIDs{used: map[string]bool{}, renamed: map[string]string{}}
	if q.Has(NineCharacterIDs) {
		c.form = shortID
	} else if q.Has(UseMessages) {
		c.form = messagesID
	}
	return c
}

// ofReply returns the reply, or a copy with other ids and no echo.
func (c *callIDs) ofReply(reply *pb.Reply) *pb.Reply {
	if c.form == nil {
		return reply
	}
	clear(c.renamed)
	for i, call := range reply.GetCalls() {
		id := call.GetId()
		if c.used[id] || !c.form.MatchString(id) {
			if len(c.renamed) == 0 {
				reply = proto.CloneOf(reply)
				reply.Echo = nil
			}
			id = ids.Digest(strconv.Itoa(len(c.used)) + " " + id)[:9]
			c.renamed[call.GetId()], reply.Calls[i].Id = id, id
		}
		c.used[id] = true
	}
	return reply
}

func (c *callIDs) ofResult(result *pb.ToolResult) string {
	return cmp.Or(c.renamed[result.GetCallId()], result.GetCallId())
}
