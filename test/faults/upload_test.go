//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
)

// runUpload is a person at a laptop, with the real command. They change another file while the task runs, which its approval must keep.
func (w *workload) runUpload(dir string) (*pb.Report, error) {
	laptop := filepath.Join(w.laptops, dir)
	if err := write(filepath.Join(laptop, dir), taskFiles()...); err != nil {
		return nil, err
	}
	id, err := w.insist(laptop, "run", "--upload", "--detach", "--agent=build", dir+"/"+editJob)
	if err != nil {
		return nil, err
	}
	if report, err := w.client.Watch(w.ctx, id, nil); err != nil || !delivered(report) {
		return report, err
	}
	if err := write(filepath.Join(laptop, dir), ownFile); err != nil {
		return nil, err
	}
	if _, err := w.insist(laptop, "approve", id); err != nil {
		return nil, err
	}
	report, err := w.client.Report(w.ctx, id)
	return report, errors.Join(err, os.Rename(filepath.Join(laptop, dir), filepath.Join(w.ended, dir)))
}

// ownFile is the one that the person adds.
const ownFile = "own.txt"

// insist repeats a command until it succeeds: with an upload, one fails at once while the toolhost is away.
func (w *workload) insist(laptop string, args ...string) (string, error) {
	for {
		command := exec.CommandContext(w.ctx, filepath.Join(w.programs, "errand"), args...)
		command.Dir, command.Env = laptop, w.environment("developer", "laptop", filepath.Join(w.laptops, "home"))
		var complaint strings.Builder
		command.Stderr = &complaint
		printed, err := command.Output()
		if err == nil {
			return strings.TrimSpace(string(printed)), nil
		}
		w.note("%s %s: %s", args[0], filepath.Base(laptop), strings.TrimSpace(complaint.String()))
		if !pause(w.ctx, time.Second) {
			return "", fmt.Errorf("errand %s: %w: %s", args[0], err, &complaint)
		}
	}
}
