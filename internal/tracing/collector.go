package tracing

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
)

// setting returns one of the exporter's variables, of which that for traces wins.
func setting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// collector posts spans as OTLP/HTTP. The SDK's own client links gRPC, which keeps the linker
// from dropping unused methods anywhere, and so adds 50 MB to the program.
type collector struct {
	url    string
	header http.Header
	client *http.Client
}

func newCollector() (collector, error) {
	c := collector{
		url:    cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), strings.TrimSuffix(setting("ENDPOINT"), "/")+"/v1/traces"),
		header: http.Header{"Content-Type": {"application/x-protobuf"}},
	}
	if !config.IsWebAddress(c.url) {
		return c, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https address, such as http://localhost:4318")
	}
	secure, err := tlsSettings()
	if err != nil {
		return c, err
	}
	c.client = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure}}
	for pair := range strings.FieldsFuncSeq(setting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, encoded, paired := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !paired || err != nil || !httpguts.ValidHeaderFieldName(strings.TrimSpace(name)) { // it is not quoted, since it may be a key
			return c, errors.New("OTEL_EXPORTER_OTLP_HEADERS must be name=value pairs with commas between, and each value percent-encoded")
		}
		c.header.Set(strings.TrimSpace(name), value)
	}
	return c, nil
}

func tlsSettings() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := setting("CERTIFICATE"); file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CERTIFICATE: %w", err)
		}
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(content) {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CERTIFICATE: %s holds no certificate in PEM form", file)
		}
	}
	if file := setting("CLIENT_CERTIFICATE"); file != "" {
		pair, err := tls.LoadX509KeyPair(file, setting("CLIENT_KEY"))
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}

func (collector) Start(context.Context) error { return nil }
func (collector) Stop(context.Context) error  { return nil }

// UploadTraces retries within the SDK's time limit. TracesData has the encoding of an export request.
func (c collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) error {
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: spans})
	if err != nil {
		return err
	}
	const attempts = 4
	for attempt := 1; ; attempt++ {
		again, err := c.post(ctx, body)
		if !again || attempt == attempts || contexts.Sleep(ctx, 100*time.Millisecond<<attempt) != nil {
			return err
		}
	}
}

// post reports whether OTLP asks for another attempt.
func (c collector) post(ctx context.Context, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header = c.header.Clone()
	response, err := c.client.Do(request)
	if err != nil {
		return false, fmt.Errorf("reach the collector, which must take OTLP over HTTP, usually on port 4318: %w", cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		passing := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
		return slices.Contains(passing, response.StatusCode), fmt.Errorf("the collector answers %s", response.Status)
	}
	return false, nil
}
