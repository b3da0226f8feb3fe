// Package web serves errand's page: tasks, their live cards and timelines, and the inbox of approvals.
package web

import (
	"net/http"
	"sync"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Server is the page's API, for one person.
type Server struct {
	// shared is set if that person may be on another machine.
	shared   bool
	client   *client.Client
	template *pb.Task
	// previews has the address of each port that has been forwarded.
	previews sync.Map
	// owners has the listing of each old task that has an undecided proposal.
	owners sync.Map
}

func (s *Server) routes() http.Handler {
	api := http.NewServeMux()
	api.Handle("GET /api/overview", query(s.overview))
	api.Handle("GET /api/may-approve/{id}", query(s.mayApprove))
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
	api.Handle("POST /api/campaign/carry-on", action(s.carryOn))
	api.Handle("POST /api/campaign/follow", action(s.followCampaign))

	return api
}
