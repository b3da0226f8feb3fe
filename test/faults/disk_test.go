//go:build faults && linux

package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// disk is an ext4 image whose power can be cut. Only a test that has mounts of its own may make one.
type disk struct {
	t          *testing.T
	image, dir string
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, image: filepath.Join(t.TempDir(), "image"), dir: t.TempDir()}
	d.run("mkfs.ext4", "-q", d.image, "256M")
	d.mount()
	t.Cleanup(func() { _ = unix.Unmount(d.dir, unix.MNT_DETACH) }) // a failure may have left it unmounted
	return d
}

func (d *disk) run(program string, args ...string) {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		d.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// mount leaves out what ext4 does unasked for programs that forget to sync: a timed commit, and a flush when a file is replaced.
func (d *disk) mount() { d.run("mount", "-o", "loop,commit=600,noauto_da_alloc", d.image, d.dir) }

// cutPower drops all that has not been synced, and fails every later read and write.
func (d *disk) cutPower() {
	const (
		shutdown   = 0x8004587d // EXT4_IOC_SHUTDOWN
		noLogFlush = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
	)
	top, err := os.Open(d.dir)
	must(d.t, err)
	defer top.Close()
	var own, parent unix.Stat_t
	must(d.t, unix.Fstat(int(top.Fd()), &own))
	must(d.t, unix.Stat(filepath.Dir(d.dir), &parent))
	if own.Dev == parent.Dev { // it would stop the machine's own file system
		d.t.Fatalf("the image is not mounted at %s", d.dir)
	}
	must(d.t, unix.IoctlSetPointerInt(int(top.Fd()), shutdown, noLogFlush))
}

// restorePower replays the file system's journal, as a boot does.
func (d *disk) restorePower() {
	must(d.t, unix.Unmount(d.dir, 0))
	d.mount()
}

// sync makes all that is on it durable.
func (d *disk) sync() { d.run("sync", "--file-system", d.dir) }
