package broker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// use opens a store as a command would, and closes it in good order.
func use(t testing.TB, store string, work func(*bus.Bus)) {
	t.Helper()
	server, err := Start(store)
	must(t, err)
	defer server.Shutdown()
	b, err := bus.Connect(t.Context(), bus.Options{NATS: []nats.Option{nats.InProcessServer(server)}, Embedded: true})
	must(t, err)
	defer b.Close()
	work(b)
}

func tell(t testing.TB, b *bus.Bus, task, text string) {
	t.Helper()
	must(t, b.Post(t.Context(), bus.Inbox(task, "run"), &pb.Event{Kind: &pb.Event_Steer{Steer: &pb.Steer{Text: text}}}))
}

// filled returns a store with three events, a job and a blob.
func filled(t *testing.T) string {
	store := t.TempDir()
	use(t, store, func(b *bus.Bus) {
		tell(t, b, "task", "first")
		tell(t, b, "task", "second"+strings.Repeat(" ", 600<<10)) // so its record has headers
		tell(t, b, "task", "third")
		must(t, b.Submit(t.Context(), &pb.Job{Task: "task"}))
		must(t, b.SetRetention(t.Context(), time.Hour))
	})
	return store
}

func told(t *testing.T, store string) string {
	var texts []string
	use(t, store, func(b *bus.Bus) {
		_, err := b.Read(t.Context(), bus.Everything, 0, func(event *pb.Event) error {
			texts = append(texts, strings.TrimSpace(event.GetSteer().GetText()))
			return nil
		})
		must(t, err)
	})
	return strings.Join(texts, ",")
}

func TestEveryFlippedBitIsFoundAndCostsOneRecord(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(streamFolder(filled(t), "ERRAND_LOG"), "msgs/1.blk"))
	must(t, err)
	sums := newChecksummer("ERRAND_LOG-1")
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		if read := sums.readBlock(flipped); !read.damaged || len(read.sound) != 2 {
			t.Fatalf("bit %d: damaged is %v, with %d sound records", bit, read.damaged, len(read.sound))
		}
	}
	for length := range data {
		if sums.readBlock(data[:length]).damaged {
			t.Fatalf("a write torn after %d bytes counts as damage", length)
		}
	}
}

func TestAStoreOpensAfterATornWrite(t *testing.T) {
	store := filled(t)
	blocks := filepath.Join(streamFolder(store, "ERRAND_LOG"), "msgs")
	info, err := os.Stat(filepath.Join(blocks, "1.blk"))
	must(t, err)
	must(t, os.Truncate(filepath.Join(blocks, "1.blk"), info.Size()-5))
	must(t, os.Remove(filepath.Join(blocks, "index.db"))) // a crash comes before the index has the record
	use(t, store, func(b *bus.Bus) { tell(t, b, "task", "fourth") })
	if got := told(t, store); got != "first,second,fourth" {
		t.Errorf("the log has %s", got)
	}
}

func TestDamageIsRefusedUntilItIsRepaired(t *testing.T) {
	empty := func(path string) error { return os.Truncate(path, 0) }
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		data[30] ^= 1
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	}
	for _, c := range []struct {
		name, file string
		harm       func(string) error
		left       string
		retention  time.Duration
	}{
		{"a flipped event", "ERRAND_LOG/msgs/1.blk", flip, "second,third", time.Hour},
		{"a flipped job", "ERRAND_JOBS/msgs/1.blk", flip, "first,second,third", time.Hour},
		{"a flipped blob", "ERRAND_BLOBS/msgs/1.blk", flip, "first,,third", time.Hour},
		{"an emptied block", "ERRAND_LOG/msgs/1.blk", empty, "", time.Hour},
		{"the log's settings", "ERRAND_LOG/meta.inf", empty, "first,second,third", 0},
		{"their checksum", "ERRAND_LOG/meta.sum", os.Remove, "first,second,third", 0},
		{"the jobs' settings", "ERRAND_JOBS/meta.inf", flip, "first,second,third", time.Hour},
		{"no log", "ERRAND_LOG", os.RemoveAll, "", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := filled(t)
			must(t, c.harm(streamFolder(store, c.file)))
			if _, err := Start(store); !errors.Is(err, ErrDamaged) {
				t.Fatalf("got %v", err)
			}
			cut := errors.New("cut short")
			if _, err := Repair(t.Context(), store, func(*bus.Bus) error { return cut }); !errors.Is(err, cut) {
				t.Fatalf("got %v", err)
			}
			if _, err := Start(store); !errors.Is(err, ErrDamaged) {
				t.Fatalf("after half a repair, got %v", err)
			}
			_, err := Repair(t.Context(), store, func(b *bus.Bus) error { return b.DropPendingWork(t.Context()) })
			must(t, err)
			if got := told(t, store); got != c.left {
				t.Errorf("the log has %q, want %q", got, c.left)
			}
			use(t, store, func(b *bus.Bus) {
				open, err := b.OpenTasks(t.Context(), "")
				must(t, err)
				if retention, err := b.Retention(t.Context()); len(open) > 0 || retention != c.retention || err != nil {
					t.Errorf("jobs %v, retention %s (%v)", open, retention, err)
				}
			})
		})
	}
}

// Each copy is what a kill would leave. Erasing makes the server drop, rewrite and mark blocks.
func TestUseAndPruningNeverLookLikeDamage(t *testing.T) {
	store, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for range 12 {
		use(t, store, func(b *bus.Bus) {
			for range 40 {
				switch task := fmt.Sprint("task", random.IntN(3)); random.IntN(10) {
				case 0:
					must(t, b.Erase(t.Context(), task))
				case 1:
					must(t, b.DropPendingWork(t.Context()))
				case 2, 3:
					must(t, b.Submit(t.Context(), &pb.Job{Task: task}))
				default:
					tell(t, b, task, strings.Repeat("x", random.IntN(1<<20)))
				}
			}
			if killed := t.TempDir(); os.CopyFS(killed, os.DirFS(store)) == nil { // it fails if the server removes a file meanwhile
				use(t, killed, func(*bus.Bus) {})
				must(t, refuseDamage(killed))
			}
		})
	}
	use(t, store, func(b *bus.Bus) {
		for task := range 3 {
			must(t, b.Erase(t.Context(), fmt.Sprint("task", task)))
		}
	})
	if got := told(t, store); got != "" {
		t.Errorf("the log has %.20q", got)
	}
}

func BenchmarkInspect(b *testing.B) {
	const events, size = 50_000, 2000
	store := b.TempDir()
	use(b, store, func(conn *bus.Bus) {
		for range events {
			tell(b, conn, "task", strings.Repeat("x", size))
		}
	})
	b.SetBytes(events * size)
	for b.Loop() {
		must(b, refuseDamage(store))
	}
}

func TestOnlyABlockThatChangedOrWasVerifiedLongAgoIsReadAgain(t *testing.T) {
	store := filled(t)
	path := filepath.Join(streamFolder(store, "ERRAND_LOG"), "msgs/1.blk")
	isRead := func(verified *verifiedBlocks) (read bool) {
		_, err := verified.survey(path, func() (block, error) { read = true; return block{}, nil })
		must(t, err)
		return read
	}
	must(t, refuseDamage(store))
	verified := loadVerified(store)
	if isRead(verified) {
		t.Error("an unchanged block was read")
	}
	old := verified.earlier[path]
	old.At = old.At.Add(-2 * verifiedFor)
	verified.earlier[path] = old
	if !isRead(verified) {
		t.Error("an old result was trusted")
	}

	data, err := os.ReadFile(path)
	must(t, err)
	data[30] ^= 1
	must(t, os.WriteFile(path+".new", data, 0o600))
	must(t, os.Rename(path+".new", path))
	if err := refuseDamage(store); !errors.Is(err, ErrDamaged) {
		t.Errorf("after a change, got %v", err)
	}
}
