package bus

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"
)

const (
	// chunkBytes fits the default max_payload of 1 MiB even in base64, as the leader sends it.
	chunkBytes = 512 << 10
	maxChunks  = 128
	// blobHeader names the blob that holds a message too large to send.
	blobHeader = "Errand-Blob"
)

// ErrDamaged means that stored data is missing or is not what its name says.
var ErrDamaged = errors.New("stored data is missing or damaged")

// Hash returns the name of a content.
func Hash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func chunkSubject(task, hash string, index int) string {
	return blobsPrefix + token(task) + "." + token(hash) + "." + strconv.Itoa(index)
}

// PutBlob stores a content for a task, once, and returns its hash.
func (b *Bus) PutBlob(ctx context.Context, task string, content []byte) (string, error) {
	if len(content) >= maxChunks*chunkBytes {
		return "", fmt.Errorf("%d bytes is more than the bus carries (%d MiB)", len(content), maxChunks*chunkBytes>>20)
	}
	hash := Hash(content)
	// The last chunk is the first short one, even if that is empty.
	for index := 0; index*chunkBytes <= len(content); index++ {
		chunk := content[index*chunkBytes : min((index+1)*chunkBytes, len(content))]
		_, err := b.storeAfter(ctx, &nats.Msg{Subject: chunkSubject(task, hash, index), Data: chunk}, 0)
		if err != nil && !hasCode(err, codeWrongLastMessage) {
			return "", fmt.Errorf("store blob: %w", err)
		}
	}
	return hash, nil
}

// Blob returns the content with that hash, having checked it.
func (b *Bus) Blob(ctx context.Context, task, hash string) ([]byte, error) {
	var content []byte
	for index := range maxChunks {
		chunk, err := b.chunk(ctx, chunkSubject(task, hash, index))
		if err != nil {
			return nil, fmt.Errorf("read blob %.12s: %w", hash, err)
		}
		content = append(content, chunk...)
		if len(chunk) < chunkBytes {
			break
		}
	}
	if Hash(content) != hash {
		return nil, fmt.Errorf("read blob %.12s: %w", hash, ErrDamaged)
	}
	return content, nil
}

// chunk takes a subject's first message, which nobody can replace.
func (b *Bus) chunk(ctx context.Context, subject string) ([]byte, error) {
	request := getRequest{From: 1, Next: subject}
	page, _, err := b.page(ctx, blobsStream, request)
	if err != nil {
		return nil, err
	}
	if len(page) > 0 {
		return page[0].data, nil
	}
	message, err := b.fromLeader(ctx, blobsStream, request) // the replica may be behind
	if err == nil && message == nil {
		err = ErrDamaged
	}
	if err != nil {
		return nil, err
	}
	return message.data, nil
}

// pack encodes a message, through a blob of the task if it is too large to send.
func (b *Bus) pack(ctx context.Context, subject, task string, message proto.Message) (*nats.Msg, error) {
	data, err := proto.Marshal(message)
	if err != nil {
		return nil, fmt.Errorf("encode message: %w", err)
	}
	if len(data) <= chunkBytes {
		return &nats.Msg{Subject: subject, Data: data}, nil
	}
	hash, err := b.PutBlob(ctx, task, data)
	return &nats.Msg{Subject: subject, Header: nats.Header{blobHeader: {token(task) + "." + hash}}}, err
}

func (b *Bus) unpack(ctx context.Context, header nats.Header, data []byte, into proto.Message) (err error) {
	if task, hash, oversize := strings.Cut(header.Get(blobHeader), "."); oversize {
		if data, err = b.Blob(ctx, task, hash); err != nil {
			return err
		}
	}
	if err := proto.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	internShared(into)
	return nil
}
