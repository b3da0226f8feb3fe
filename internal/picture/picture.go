// Package picture makes an image file fit what every provider takes.
package picture

import (
	"bytes"
	"context"
	"fmt"
	"image"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// MaxFileBytes and maxPixels bound what is decoded.
	MaxFileBytes = 16 << 20
	maxPixels    = 50_000_000

	// maxSide is Anthropic's limit once a request has more than 20 images, and the lowest of any provider.
	maxSide = 2000
	// maxBytes lets a request hold a good many: Anthropic's may have 32 MB, in base64.
	maxBytes = 1 << 20
)

// decoding bounds the memory: a large picture takes 200 MB.
var decoding = make(chan struct{}, 2)

// Is reports whether a file is a PNG, a JPEG, a GIF or a WebP, by how it starts. Text may start with "GIF89a", but has no NUL.
func Is(content []byte) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, http.DetectContentType(content)) &&
		bytes.IndexByte(content, 0) >= 0
}

// Blobs stores contents for a task.
type Blobs interface {
	PutBlob(ctx context.Context, task string, content []byte) (string, error)
}

// File is an image that fits.
type File struct {
	content []byte
	format  string
	size    image.Point
}

// Fit returns the file as it is if it can. A GIF becomes its first frame, as OpenAI takes no animation.
func Fit(content []byte) (File, error) {
	header, _, err := image.DecodeConfig(bytes.NewReader(content))
	switch {
	case err != nil:
		return File{}, fmt.Errorf("the image cannot be decoded: %w", err)
	case len(content) > MaxFileBytes || header.Width*header.Height > maxPixels || header.Width*header.Height == 0:
		return File{}, fmt.Errorf("the image is %d×%d and %d bytes; the limits are %d megapixels and %d MiB", header.Width, header.Height, len(content), maxPixels/1_000_000, MaxFileBytes>>20)
	}
	decoding <- struct{}{}
	defer func() { <-decoding }()
	// Even one that fits is decoded: a damaged image in the history would fail every later request.
	decoded, format, err := image.Decode(bytes.NewReader(content))
	if err != nil {
		return File{}, fmt.Errorf("the image cannot be decoded: %w", err)
	}
	file := File{content, format, decoded.Bounds().Size()}
	longest := max(file.size.X, file.size.Y)
	if longest <= maxSide && len(content) <= maxBytes && format != "gif" {
		return file, nil
	}
	for side := min(longest, maxSide); ; side = side * 3 / 4 {
		if file, err = encode(scale(decoded, side), format != "jpeg"); err != nil || len(file.content) <= maxBytes {
			return file, err
		}
	}
}

// scale lays the picture on white, since a JPEG has no transparency.
func scale(source image.Image, longest int) image.Image {
	size := source.Bounds().Size()
	size = size.Mul(longest).Div(max(size.X, size.Y))
	scaled := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
	draw.Draw(scaled, scaled.Bounds(), image.White, image.Point{}, draw.Src)
	draw.BiLinear.Scale(scaled, scaled.Bounds(), source, source.Bounds(), draw.Over, nil)
	return scaled
}

// encode keeps a sharp picture sharp, such as one of text, unless that makes it too large.
func encode(picture image.Image, sharp bool) (File, error) {
	var encoded bytes.Buffer
	if sharp {
		if err := png.Encode(&encoded, picture); err != nil || encoded.Len() <= maxBytes {
			return File{encoded.Bytes(), "png", picture.Bounds().Size()}, err
		}
		encoded.Reset()
	}
	err := jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: 85})
	return File{encoded.Bytes(), "jpeg", picture.Bounds().Size()}, err
}

// Store makes the file a blob of a task.
func (f File) Store(ctx context.Context, blobs Blobs, task, name string) (*pb.Image, error) {
	blob, err := blobs.PutBlob(ctx, task, f.content)
	return &pb.Image{Name: name, MediaType: "image/" + f.format, Blob: blob, Width: int32(f.size.X), Height: int32(f.size.Y)}, err
}
