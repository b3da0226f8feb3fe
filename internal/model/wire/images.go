package wire

import (
	"encoding/base64"
	"fmt"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// What one request holds of images. Anthropic takes 100, and 32 MB with them in base64.
const maxImages, maxImageBytes = 90, 20 << 20

// OmittedImages returns how many of a history's oldest images must go. Half go at a time, since each cut loses the cache.
func OmittedImages(history []*pb.Turn) (omitted int) {
	var kept []*pb.Image
	size := 0
	for _, turn := range history {
		for _, image := range loop.Images(turn) {
			kept, size = append(kept, image), size+int(image.GetBytes())
			if len(kept) <= maxImages && size <= maxImageBytes {
				continue
			}
			for len(kept) > maxImages/2 || size > maxImageBytes/2 {
				kept, size, omitted = kept[1:], size-int(kept[0].GetBytes()), omitted+1
			}
		}
	}
	return omitted
}

// Shown is what a request holds of images.
type Shown struct {
	// Bytes is their size as sent, and Tokens what they take of the window.
	Bytes, Tokens int

	// met counts those that were left out too.
	met int
}

// show adds an image to an entry, or a sentence in its place.
func (s *Shown) show(entry *Entry, image *pb.Image, settings Settings, request loop.Request) error {
	s.met++
	switch {
	case settings.Quirks.Has(NoImages):
		entry.Text += fmt.Sprintf("\n[The image %s is left out, because this model takes no images.]", image.GetName())
	case s.met <= settings.OmittedImages:
		entry.Text += fmt.Sprintf("\n[The image %s is left out, to make room for later ones. Read it again if you need it.]", image.GetName())
	default:
		content, err := request.Image(image)
		entry.Images = append(entry.Images, Image{image.GetMediaType(), content})
		s.Bytes, s.Tokens = s.Bytes+base64.StdEncoding.EncodedLen(len(content)), s.Tokens+loop.ImageTokens(image)
		return err
	}
	return nil
}
