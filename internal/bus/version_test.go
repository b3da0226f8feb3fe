package bus_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/errand/errand/internal/bus"
)

func TestAnOldServerIsRefusedByName(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"version":"2.10.29","headers":true,"proto":1,"max_payload":1048576}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	if _, err := bus.Connect(t.Context(), bus.Options{URL: listener.Addr().String()}); err == nil || !strings.Contains(err.Error(), "2.11 or later, and this one is 2.10.29") {
		t.Errorf("got %v", err)
	}
}
