package main

import (
	"maps"
	"path"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kube-up/kube-up/hack/internal/debian"
	"github.com/kube-up/kube-up/hack/internal/oci"
	machineimage "github.com/kube-up/kube-up/internal/node/image"
)

// debianPackages hold every file that the layers and the catalogue take from Debian.
var debianPackages = []string{
	"apache2-bin", "bash", "bind9-dnsutils", "busybox", "conntrack", "coreutils", "curl", "hostname", "iperf", "iproute2", "ipset",
	"iptables", "libc-bin", "netbase", "netcat-openbsd", "netcat-traditional", "nftables", "nginx", "perl", "procps", "socat",
	"stress", "util-linux", "wget",
}

const (
	users = `root:x:0:0:root:/root:/bin/sh
daemon:x:1:1:daemon:/:/bin/false
www-data:x:33:33:www-data:/var/www:/bin/false
nobody:x:65534:65534:nobody:/:/bin/false
`
	groups = `root:x:0:
daemon:x:1:
www-data:x:33:
nobody:x:65534:
`
)

// busyBoxShell stands for an unpatched BusyBox's sh. Debian's drops variables such as data-1, so bash takes over where
// there are any. It cannot always, since its messages are not BusyBox's. Either way the process is called sh.
const busyBoxShell = `#!/usr/bin/bash
mapfile -d '' __variables 2>/dev/null </proc/self/environ
for __variable in "${__variables[@]}"; do
  [[ $__variable =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || exec -a "$0" /usr/lib/bash/sh "$@"
done
exec -a "$0" /usr/lib/busybox/sh "$@"
`

// shell is BusyBox. Debian's lacks some applets, its nc has few options and its wget crashes on -T, so other programs fill in.
func (b *builder) shell() *oci.Layer {
	return b.shared("shell", func() *oci.Layer {
		l := b.layer(nil, oci.Tree{
			"etc/passwd": oci.Text(users), "etc/group": oci.Text(groups), "etc/nsswitch.conf": oci.Text("hosts: files dns\n"),
			// BusyBox's wget tries once.
			"etc/wgetrc": oci.Text("tries = 1\n"), "usr/bin/nc": oci.Symlink("nc.traditional"),
			"usr/bin/sh": oci.Executable([]byte(busyBoxShell)), "usr/lib/bash/sh": oci.Symlink("/usr/bin/bash"), "usr/lib/busybox/sh": oci.Symlink("/usr/bin/busybox"),
		}, append(programs("busybox", "bash", `nc\.traditional`, "wget", "comm", "flock", "getent", "install", "ipcrm", "ipcs", "mountpoint", "nice",
			"nohup", "pgrep", "pkill", "printenv", "split"), "etc/services", "etc/protocols")...)
		maps.Copy(l.Files, debian.Skeleton())
		for _, applet := range b.applets() {
			if name := "usr/bin/" + applet; !l.Has(name) {
				l.Files[name] = oci.Symlink("busybox")
			}
		}
		return l
	})
}

// networkTools are what specs run in agnhost and the DNS image.
func (b *builder) networkTools() *oci.Layer {
	return b.shared("network tools", func() *oci.Layer {
		return b.layer(b.shell(), oci.Tree{"usr/bin/nc": oci.Symlink("nc.openbsd"), "usr/local/bin/iperf": oci.Symlink("../../bin/iperf"), "coredns": b.server("coredns")},
			programs("curl", "dig", "host", "ip", "ipcmk", "iperf", `nc\.openbsd`, "nsenter", "nslookup", "ss", "tc")...)
	})
}

func (b *builder) agnhost() *oci.Layer {
	return b.shared("agnhost", func() *oci.Layer {
		version := strings.TrimSpace(string(b.testData("agnhost/VERSION").Data))
		files := oci.Tree{
			"agnhost": b.testProgram("agnhost", "main.Version="+version), "agnhost-2": oci.Symlink("agnhost"), "uploads": oci.Folder(0o755),
			"localhost.crt": b.testData("agnhost/porter/localhost.crt"), "localhost.key": b.testData("agnhost/porter/localhost.key"),
			"etc/passwd": oci.Text(users + "user-defined-in-image:x:1000:1000::/home:/bin/sh\n"),
			"etc/group":  oci.Text(groups + "user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n"),
			// Specs that mount an image as a volume know the real one's files by the name of its distribution.
			"etc/os-release": oci.Text("ID=debian\nNAME=\"Debian stand-in for Alpine Linux\"\n"),
		}
		maps.Copy(files, b.fakeRegistry())
		return b.layer(b.networkTools(), files)
	})
}

// fakeRegistry is what agnhost's fake-registry-server serves: the image pause:testing.
func (b *builder) fakeRegistry() oci.Tree {
	const dir = "var/registry/pause/"
	files, pause := oci.Tree{}, b.pause()
	b.try(func() ([]byte, error) {
		images := oci.NewLayout()
		if err := pause.addTo(images, "pause:testing"); err != nil {
			return nil, err
		}
		// Versions of the server differ in where they look.
		put := func(kind string, digest v1.Hash) {
			for _, place := range []string{digest.String(), path.Join(digest.Algorithm, digest.Hex[:2], digest.Hex, "data")} {
				files[dir+kind+"/"+place] = oci.Regular(images.Blobs[digest], 0o644)
			}
		}
		for digest := range images.Blobs {
			put("blobs", digest)
		}
		manifest := images.Images[0].Digest
		put("manifests", manifest)
		files[dir+"manifests/testing"] = oci.Text(manifest.String())
		return nil, nil
	})
	return files
}

func (b *builder) pause() image {
	program := b.try(func() ([]byte, error) { return machineimage.Pause(runtime.GOARCH) })
	return image{top: b.layer(nil, oci.Tree{"pause": oci.Executable(program)}), Entrypoint: []string{"/pause"}, User: "65535:65535"}
}

const (
	nginxConfig = `user www-data;
pid /run/nginx.pid;
error_log stderr notice;
events {}
http {
    types { text/html html; }
    access_log /var/log/nginx/access.log;
    include /etc/nginx/conf.d/*.conf;
}
`
	nginxSite = `server {
    listen 80;
    listen [::]:80;
    root /usr/share/nginx/html;
}
`
	httpdConfig = `ServerName localhost
Listen 80
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule dir_module /usr/lib/apache2/modules/mod_dir.so
User www-data
Group www-data
PidFile /run/httpd.pid
DefaultRuntimeDir /run
ErrorLog /proc/self/fd/2
TransferLog /proc/self/fd/1
DocumentRoot /usr/local/apache2/htdocs
`
)

func (b *builder) nginx() *oci.Layer {
	return b.shared("nginx", func() *oci.Layer {
		return b.layer(b.networkTools(), oci.Tree{
			"etc/nginx/nginx.conf": oci.Text(nginxConfig), "etc/nginx/conf.d/default.conf": oci.Text(nginxSite),
			"var/lib/nginx": oci.Folder(0o755), "var/log/nginx/access.log": oci.Symlink("/dev/stdout"),
		}, "usr/bin/nginx", `usr/share/nginx/html/index\.html`)
	})
}

func (b *builder) httpd() *oci.Layer {
	return b.shared("httpd", func() *oci.Layer {
		return b.layer(b.networkTools(), oci.Tree{
			"etc/apache2/apache2.conf": oci.Text(httpdConfig), "usr/local/bin/httpd": oci.Symlink("../../bin/apache2"),
			"usr/local/bin/httpd-foreground":      oci.Executable([]byte("#!/bin/sh\nrm -f /run/httpd.pid\nexec httpd -DFOREGROUND \"$@\"\n")),
			"usr/local/apache2/htdocs/index.html": oci.Text("<html><body><h1>It works!</h1></body></html>\n"),
			// glibc loads libgcc_s when a thread exits.
		}, "usr/bin/apache2", `usr/lib/apache2/modules/mod_(mpm_event|authz_core|dir)\.so`, `usr/lib/[^/]+/libgcc_s\.so\.1`)
	})
}
