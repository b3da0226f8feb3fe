// Package picture makes an image file fit what every provider takes.
package picture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"

	"github.com/disintegration/imaging"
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
	content        []byte
	format         string
	size, original image.Point
}

// Fit returns the file as it is if it can. A GIF becomes its first frame, as OpenAI takes no
// animation, and a photo is turned upright, as providers ignore its Exif.
func Fit(content []byte) (File, error) {
	header, format, err := image.DecodeConfig(bytes.NewReader(content))
	switch {
	case !Is(content):
		return File{}, errors.New("the image is no PNG, JPEG, GIF or WebP")
	case len(content) > MaxFileBytes:
		return File{}, fmt.Errorf("the image is larger than the limit of %d MiB", MaxFileBytes>>20)
	case err != nil:
		return File{}, fmt.Errorf("the image cannot be decoded: %w", err)
	case header.Width*header.Height > maxPixels || header.Width*header.Height == 0:
		return File{}, fmt.Errorf("the image is %d×%d; the limit is %d megapixels", header.Width, header.Height, maxPixels/1_000_000)
	}
	decoding <- struct{}{}
	defer func() { <-decoding }()
	// Even one that fits is decoded: a damaged image in the history would fail every later request.
	decoded, err := imaging.Decode(bytes.NewReader(content), imaging.AutoOrientation(true))
	if err != nil {
		return File{}, fmt.Errorf("the image cannot be decoded: %w", err)
	}
	size := decoded.Bounds().Size()
	file, longest := File{content, format, size, size}, max(size.X, size.Y)
	photo := format == "jpeg" && bytes.Contains(content, []byte("Exif\x00\x00"))
	if longest <= maxSide && len(content) <= maxBytes && format != "gif" && !photo {
		return file, nil
	}
	for side := min(longest, maxSide); ; side = side * 3 / 4 {
		file.size = size.Mul(side).Div(longest)
		file.size = image.Pt(max(file.size.X, 1), max(file.size.Y, 1))
		file.content, file.format, err = encode(imaging.Resize(decoded, file.size.X, file.size.Y, imaging.Linear), format != "jpeg")
		if err != nil || len(file.content) <= maxBytes {
			return file, err
		}
	}
}

// encode keeps a sharp picture sharp, such as one of text, unless that makes it too large.
func encode(picture *image.NRGBA, sharp bool) (content []byte, format string, err error) {
	var encoded bytes.Buffer
	if sharp {
		if err := png.Encode(&encoded, picture); err != nil || encoded.Len() <= maxBytes {
			return encoded.Bytes(), "png", err
		}
		encoded.Reset()
	}
	paper := imaging.New(picture.Rect.Dx(), picture.Rect.Dy(), color.White) // a JPEG has no transparency
	err = jpeg.Encode(&encoded, imaging.Overlay(paper, picture, image.Point{}, 1), &jpeg.Options{Quality: 85})
	return encoded.Bytes(), "jpeg", err
}

// String gives its size, such as "4000×3000 pixels, scaled down to 2000×1500".
func (f File) String() string {
	size := fmt.Sprintf("%d×%d pixels", f.original.X, f.original.Y)
	if f.size != f.original {
		size += fmt.Sprintf(", scaled down to %d×%d", f.size.X, f.size.Y)
	}
	return size
}

// Store makes the file a blob of a task.
func (f File) Store(ctx context.Context, blobs Blobs, task, name string) (*pb.Image, error) {
	blob, err := blobs.PutBlob(ctx, task, f.content)
	return &pb.Image{Name: name, MediaType: "image/" + f.format, Blob: blob, Width: int32(f.size.X), Height: int32(f.size.Y), Bytes: int32(len(f.content))}, err
}
