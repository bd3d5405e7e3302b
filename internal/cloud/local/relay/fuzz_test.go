package relay

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func FuzzHostFiles(f *testing.F) {
	f.Add("10.0.0.1 a A. # b\n::1 c\n")
	f.Add("nameserver 10.0.0.1\nnameserver fe80::1%eth0\nsearch a. .\n; domain b")
	f.Fuzz(func(t *testing.T, text string) {
		for name, addresses := range parseHosts(text) {
			if strings.ContainsAny(name, "#; \n") || !addresses[0].Is4() {
				t.Errorf("%q has the addresses %v", name, addresses)
			}
		}
		if config := parseResolverConfig(text); len(config.servers) > maxDNSServers || strings.ContainsAny(strings.Join(config.search, ""), "#; \n") {
			t.Errorf("got %+v", config)
		}
	})
}

func FuzzParseReply(f *testing.F) {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName("a.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	query := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{question}}
	reply := query
	reply.Response = true
	reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name}, Body: &dnsmessage.AResource{}}}
	packed, err := reply.Pack()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(packed)
	f.Fuzz(func(t *testing.T, packed []byte) {
		found, _, ok := parseReply(packed, query)
		if ok && !bytes.HasPrefix(packed, []byte{0, 7}) || !ok && found.records != nil {
			t.Errorf("took %+v from the reply to another query", found)
		}
	})
}

func FuzzReadHead(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nA: b\r\n\r\ntunnel\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		conn := bytes.NewReader(data)
		head, err := readHead(conn)
		if rest, _ := io.ReadAll(conn); err == nil && !bytes.Equal(append(head, rest...), data) {
			t.Errorf("the head %q and the tunnel's %q are not all that came", head, rest)
		}
	})
}
