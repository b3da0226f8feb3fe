package picture

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"testing"
)

func TestFit(t *testing.T) {
	encoded := func(picture image.Image) []byte {
		var file bytes.Buffer
		_ = png.Encode(&file, picture)
		return file.Bytes()
	}
	noise := image.NewGray(image.Rect(0, 0, 1200, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	small := encoded(image.NewGray(image.Rect(0, 0, 30, 20)))
	var animation bytes.Buffer
	_ = gif.Encode(&animation, image.NewGray(image.Rect(0, 0, 30, 20)), nil)

	var photo bytes.Buffer
	_ = jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 30, 20)), nil)
	const turned = "\xff\xd8\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"

	for _, c := range []struct {
		content []byte
		format  string
		size    image.Point
	}{
		{small, "png", image.Pt(30, 20)},
		{append([]byte(turned), photo.Bytes()[2:]...), "jpeg", image.Pt(20, 30)},
		{animation.Bytes(), "png", image.Pt(30, 20)},
		{encoded(image.NewGray(image.Rect(0, 0, 4000, 100))), "png", image.Pt(2000, 50)},
		{encoded(image.NewGray(image.Rect(0, 0, 1, 9000))), "png", image.Pt(1, 2000)},
		{encoded(noise), "jpeg", image.Pt(1200, 1000)},
	} {
		file, err := Fit(c.content)
		header, format, _ := image.DecodeConfig(bytes.NewReader(file.content))
		if err != nil || format != c.format || file.format != format || image.Pt(header.Width, header.Height) != c.size || len(file.content) > maxBytes {
			t.Errorf("got a %s of %+v in %d bytes and %v, want a %s of %v", format, header, len(file.content), err, c.format, c.size)
		}
	}
	if _, err := Fit(small[:len(small)-20]); err == nil {
		t.Error("a cut file was taken")
	}
	if Is([]byte("GIF89a is a format.")) || !Is(small) {
		t.Error("text and images are not told apart")
	}
}
