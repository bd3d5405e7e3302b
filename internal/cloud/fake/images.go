package fake

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
)

func (m *Machine) answerForImages(request *http.Request, body []byte) (any, error) {
	switch request.Method + " " + request.URL.Path {
	case "GET " + agentapi.PathImages:
		return m.Archives, nil
	case "POST " + agentapi.PathImages:
		added, err := describeArchive(body)
		m.changeImages(agentapi.Images{added}, nil)
		return added, err
	case "POST " + agentapi.PathOfferImages:
		if m.Level > 0 {
			return m.takeOffer(body)
		}
	case "POST " + agentapi.PathRemoveImages:
		if m.Level > 0 {
			var names []string
			err := json.Unmarshal(body, &names)
			m.changeImages(nil, names)
			return nil, err
		}
	}
	return nil, agentapi.Refusal("404 page not found")
}

func (m *Machine) takeOffer(offer []byte) (lacking []agentapi.Blob, err error) {
	var added agentapi.Image
	has := map[string]bool{}
	for _, blob := range agentapi.BlobsOf(m.Archives.Named()) {
		has[blob.Digest] = true
	}
	err = agentapi.ReadFiles(bytes.NewReader(offer), func(name string, content io.Reader) error {
		if name == agentapi.OfferedImages {
			return json.NewDecoder(content).Decode(&added.Named)
		}
		has[name], m.BlobsTaken = true, m.BlobsTaken+1
		return nil
	})
	lacking = slices.DeleteFunc(agentapi.BlobsOf(added.Named), func(blob agentapi.Blob) bool { return has[blob.Digest] })
	if err == nil && len(lacking) == 0 {
		m.changeImages(agentapi.Images{added}, nil)
	}
	return lacking, err
}

func describeArchive(archive []byte) (added agentapi.Image, err error) {
	reader, err := imagearchive.NewReader("", "")
	if err != nil {
		return added, err
	}
	defer reader.Close()
	images, err := reader.Read(bytes.NewReader(archive))
	for _, image := range images {
		added.Named = append(added.Named, image.Describe())
	}
	return added, err
}

func (m *Machine) changeImages(loaded agentapi.Images, removed []string) {
	m.Archives, m.Images = m.Archives.Change(loaded, removed), nil
	for _, archive := range m.Archives {
		for _, named := range archive.Named {
			m.Images = append(m.Images, named.Name)
		}
	}
}
