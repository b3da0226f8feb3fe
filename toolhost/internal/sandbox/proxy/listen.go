package proxy

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// A socket belongs to the network in which it was made. So this very program is run once inside the
// sandbox, listens on the loopback there, and hands the listener out. No socket of the host's is ever inside.
const (
	// Helper, which takes ports, is where the sandbox shows this program.
	Helper = "/.errand/listen"
	// Host is the sandbox's loopback.
	Host = "127.0.0.1"
	// Port is where commands find the proxy.
	Port = "39128"
	// handoverFD is the helper's end of a socket pair.
	handoverFD = 4
)

// Here, and not in main, so that it also holds in a program that embeds a toolhost.
func init() {
	if len(os.Args) == 0 || os.Args[0] != Helper {
		return
	}
	for _, port := range os.Args[1:] {
		if err := handOver(port); err != nil {
			fmt.Fprintln(os.Stderr, "listen for the proxy:", err)
			os.Exit(1)
		}
	}
	os.Exit(0)
}

func handOver(port string) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(Host, port))
	if err != nil {
		return err
	}
	file, err := listener.(*net.TCPListener).File()
	if err != nil {
		return err
	}
	defer file.Close()
	return syscall.Sendmsg(handoverFD, []byte{0}, syscall.UnixRights(int(file.Fd())), nil, 0)
}

// receive returns the next listener that the helper sends over a socket.
func receive(socket *net.UnixConn) (net.Listener, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(n, 0)])
	if len(messages) != 1 {
		return nil, errors.Join(errors.New("the sandbox sent no listener"), err)
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptors[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}
