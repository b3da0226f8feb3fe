package namespace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// request has one operation set. The helper's own channel takes only the empty request, which opens a Space.
type request struct {
	Mount         *Overlay
	Unmount, Open string
	Listen        *int
	Dial          int
	Start, Env    []string
	Dir           string
}

type reply struct {
	PID   int
	Error string
}

// maxFiles is more than any message carries.
const maxFiles = 64

// channel is a Unix socket that carries messages with open files.
type channel struct {
	mu   sync.Mutex
	conn *net.UnixConn
}

func newChannel() (ours *channel, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(pair[0])
		unix.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, err = channelOn(os.NewFile(uintptr(pair[0]), "channel"))
	return ours, os.NewFile(uintptr(pair[1]), "channel"), err
}

// channelOn takes a socket over.
func channelOn(socket *os.File) (*channel, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return &channel{conn: conn.(*net.UnixConn)}, nil
}

// call returns the reply to a request, and the file that came with it, if one did.
func (c *channel) call(asked request, files ...*os.File) (answer reply, file *os.File, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.send(asked, files...); err != nil {
		return answer, nil, fmt.Errorf("the sandbox's helper has ended: %w", err)
	}
	received, err := c.receive(&answer)
	switch {
	case err != nil:
		return answer, nil, fmt.Errorf("the sandbox's helper has ended: %w", err)
	case answer.Error != "":
		return answer, nil, errors.New(answer.Error)
	case len(received) > 0:
		file = received[0]
	}
	return answer, file, nil
}

// send writes a length, which carries the files, and then the message. It is a gob, since arguments need not be UTF-8.
func (c *channel) send(message any, files ...*os.File) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(message); err != nil {
		return err
	}
	var descriptors []int
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	if _, _, err := c.conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(body.Len())), rights, nil); err != nil {
		return err
	}
	_, err := body.WriteTo(c.conn)
	return err
}

func (c *channel) receive(message any) (files []*os.File, err error) {
	length, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlBytes, _, _, err := c.conn.ReadMsgUnix(length, control)
	if err != nil || n < len(length) {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	rights, err := unix.ParseSocketControlMessage(control[:controlBytes])
	if len(rights) > 0 {
		var descriptors []int
		descriptors, err = unix.ParseUnixRights(&rights[0])
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "received"))
		}
	}
	body := make([]byte, binary.BigEndian.Uint32(length))
	if _, readErr := io.ReadFull(c.conn, body); readErr != nil || err != nil {
		return files, cmp.Or(readErr, err)
	}
	return files, gob.NewDecoder(bytes.NewReader(body)).Decode(message)
}
