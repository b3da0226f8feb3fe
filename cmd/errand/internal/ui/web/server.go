// Package web serves errand's page: tasks, their live cards and timelines, and the inbox of approvals.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

//go:embed page
var page embed.FS

// Server is the page, bound to its address.
type Server struct {
	listener net.Listener
	token    string
	client   *client.Client
	template *pb.Task
	// previews has the address of each port that has been forwarded.
	previews sync.Map
	// owners has the listing of each old task that has an undecided proposal.
	owners sync.Map
}

// Listen binds the page to a loopback address. The template gives the workspace
// that it shows, and the model, limits and allow-list of the tasks that it submits. Each request needs the token.
func Listen(address, token string, client *client.Client, template *pb.Task) (*Server, error) {
	address, err := loopbackAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return &Server{listener: listener, token: token, client: client, template: proto.CloneOf(template)}, nil
}

// URL is the link to open. Its token is in the fragment, which a browser sends to nobody.
func (s *Server) URL() string {
	return "http://" + s.listener.Addr().String() + "/#token=" + s.token
}

// Serve serves the page until ctx ends, and then returns nil. Tasks go on.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler:           guard(s.routes()),
		BaseContext:       func(net.Listener) context.Context { return context.WithValue(ctx, servingKey{}, ctx) },
		ReadHeaderTimeout: 10 * time.Second, // and no other timeout: a watch lasts as long as its task
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the page: %w", err)
	}
	return nil
}

func (s *Server) routes() http.Handler {
	api := http.NewServeMux()
	api.Handle("GET /api/overview", query(s.overview))
	api.Handle("GET /api/agents", query(s.agents))
	api.Handle("GET /api/status", query(s.status))
	api.Handle("GET /api/stats", query(s.stats))
	api.HandleFunc("GET /api/diff/{id}", s.diff)
	api.Handle("GET /api/content/{id}", query(s.content))
	api.Handle("GET /api/latest/{id}", query(s.latest))
	api.Handle("GET /api/output/{id}", query(s.output))
	api.HandleFunc("GET /api/watch/{id}", s.watch)
	api.HandleFunc("GET /api/news", s.news)
	api.HandleFunc("GET /api/tasks", s.tasks)
	api.Handle("GET /api/thread/{id}", query(s.thread))
	api.HandleFunc("GET /api/line/{id}/{position}", s.line)
	api.Handle("POST /api/resume", action(s.resume))
	api.Handle("POST /api/submit", action(s.submit))
	api.Handle("POST /api/stop", action(s.stop))
	api.Handle("POST /api/steer", action(s.steer))
	api.Handle("POST /api/leave", action(s.leave))
	api.Handle("POST /api/approve", action(s.approve))
	api.Handle("POST /api/reject", action(s.reject))
	api.Handle("POST /api/undo", action(s.undo))
	api.Handle("POST /api/amend", action(s.amend))
	api.Handle("POST /api/comments", action(s.sendComments))
	api.Handle("POST /api/redo", action(s.redo))
	api.Handle("POST /api/rewind", action(s.rewind))
	api.Handle("POST /api/answer", action(s.answer))
	api.Handle("POST /api/forward", action(s.forward))
	api.Handle("GET /api/campaigns", query(s.campaigns))
	api.Handle("GET /api/campaign/{id}", query(s.campaign))
	api.Handle("GET /api/campaign/{id}/changes", query(s.changes))
	api.Handle("POST /api/campaign/publish", action(s.publish))
	api.Handle("POST /api/campaign/refresh", action(s.refreshCampaign))
	api.Handle("POST /api/campaign/stop", action(s.stopCampaign))

	all := http.NewServeMux()
	all.Handle("/api/", requireToken(s.token, api))
	all.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	all.Handle("GET /page/{file}", http.FileServerFS(page))
	return all
}
