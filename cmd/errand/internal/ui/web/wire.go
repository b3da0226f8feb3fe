package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/text"
)

const (
	// queryTimeout turns a lost broker, which the client would wait out, into a message.
	queryTimeout = 20 * time.Second
	// maxBodyBytes leaves room for the longest prompt with its JSON escapes.
	maxBodyBytes = 2 * client.MaxPromptBytes
)

// shown is a message on its way to the page. Every string in it, at any depth, is made visible.
type shown struct{ message proto.Message }

func (s shown) MarshalJSON() ([]byte, error) {
	message := proto.Clone(s.message)
	makeVisible(message.ProtoReflect())
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
}

func makeVisible(message protoreflect.Message) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !field.IsList() {
			message.Set(field, visibleValue(value))
			return true
		}
		for list, i := value.List(), 0; i < list.Len(); i++ {
			list.Set(i, visibleValue(list.Get(i)))
		}
		return true
	})
}

func visibleValue(value protoreflect.Value) protoreflect.Value {
	switch content := value.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(text.Visible(content))
	case protoreflect.Message:
		makeVisible(content)
	}
	return value
}

// query serves a request that changes nothing. Its id is the last part of the path, if the route has one.
func query[Result any](read func(ctx context.Context, id string) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
		defer cancel()
		result, err := read(ctx, r.PathValue("id"))
		respond(w, result, err)
	}
}

// servingKey finds, in a request's context, the context of the whole server.
type servingKey struct{}

// action serves a request that changes something. It has no timeout, since an approval may run
// checks, and it outlives its connection, so that a reload does not cut a write or a push short.
func action[Request, Result any](do func(context.Context, Request) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			refuse(w, fmt.Errorf("%w: %w", client.ErrInvalid, err))
			return
		}
		result, err := do(r.Context().Value(servingKey{}).(context.Context), request)
		respond(w, result, err)
	}
}

func respond[Result any](w http.ResponseWriter, result Result, err error) {
	var body []byte
	if err == nil {
		body, err = json.Marshal(result)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Write(body)
}

// proposalID is an aside for the command line. The page goes by paths.
var proposalID = regexp.MustCompile(` \(prop_\w+\)`)

func refuse(w http.ResponseWriter, err error) {
	status, message := http.StatusServiceUnavailable, err.Error()
	switch {
	case errors.Is(err, client.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, client.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, client.ErrRefused):
		status = http.StatusConflict
	case errors.Is(err, context.DeadlineExceeded):
		message = "the broker does not answer"
	}
	http.Error(w, text.Visible(proposalID.ReplaceAllString(message, "")), status)
}
