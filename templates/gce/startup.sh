#!/bin/bash
# Starts the kube-up agent. Runs at every boot, because Container-Optimized OS forgets /etc and all mounts.
set -euo pipefail
trap 'echo "kube-up: the startup script failed at line $LINENO" >&2' ERR

fetch() { curl --fail --silent --show-error --retry 6 --retry-connrefused --connect-timeout 10 "$@"; }
metadata() {
  fetch --noproxy '*' --header 'Metadata-Flavor: Google' \
    "http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$1"
}
attributes=$(metadata attributes/)
has() { grep -qxF "$1" <<<"$attributes"; }
bind() { mkdir -p "$1" "$2" && { mountpoint -q "$2" || mount --bind "$1" "$2"; }; }

# The user's own set-up comes first, so that nothing it starts competes with the agent.
if has user-data; then timeout 300 cloud-init status --wait || true; fi
if has kube-up-user-startup-script; then
  (umask 077 && metadata attributes/kube-up-user-startup-script >/run/kube-up-user-startup-script)
  read -r first </run/kube-up-user-startup-script || true
  # /run may be noexec, so the script's interpreter is called by name.
  if [[ $first == '#!'* ]]; then read -ra shell <<<"${first:2}"; else shell=(bash); fi
  "${shell[@]}" /run/kube-up-user-startup-script || echo "kube-up: your startup-script failed" >&2
fi

# The agent runs its own containerd and kubelet.
for unit in kubelet.service docker.socket docker.service containerd.service; do
  systemctl mask --runtime --now "$unit" 2>/dev/null || true
done

# Container-Optimized OS drops all inbound traffic but SSH. The network's firewall rules protect the machine.
for chain in INPUT FORWARD; do iptables -w -P "$chain" ACCEPT; done

# The image's own settings turn forwarding off at every reload, and leave too little of inotify for a full node.
at_least() {
  local current
  current=$(sysctl -n "$1")
  echo "$1 = $((current > $2 ? current : $2))"
}
mkdir -p /etc/sysctl.d
{
  echo 'net.ipv4.ip_forward = 1'
  at_least fs.inotify.max_user_instances 8192
  at_least fs.inotify.max_user_watches 65536
} >/etc/sysctl.d/99-kube-up.conf
sysctl -q -p /etc/sysctl.d/99-kube-up.conf

# Google's guest agent routes the alias range to the machine itself, which takes the pods' traffic. It is a unit on
# older images, and a plugin on newer ones. Its restart is not awaited, so the route is removed here.
if has kube-up-ip-aliases; then
  settings=/etc/default/instance_configs.cfg.template
  grep -qsx 'ip_aliases = false' $settings || printf '\n[IpForwarding]\nip_aliases = false\n' >>$settings
  systemctl try-restart google-guest-agent.service || true
  if command -v ggactl_plugin >/dev/null; then ggactl_plugin coreplugin restart || true; fi
  ip route del table local local "$(metadata network-interfaces/0/ip-aliases/0)" 2>/dev/null || true
fi

# /home and /var are noexec on Container-Optimized OS.
for dir in /home/kubernetes /var/lib/kubelet /var/lib/containerd; do
  bind "$dir" "$dir"
  mount -o remount,bind,exec,suid,dev "$dir"
done

if has kube-up-data-disk; then
  disk=/dev/disk/by-id/google-$(metadata attributes/kube-up-data-disk)
  data=/mnt/disks/master-pd
  for _ in {1..60}; do [[ -e $disk ]] && break; sleep 1; done
  [[ -e $disk ]]
  # Only status 2 means that the disk is blank; any other failure must not lead to formatting it.
  blkid --probe "$disk" >/dev/null || { [[ $? == 2 ]] && mkfs.ext4 -q "$disk"; }
  mkdir -p "$data"
  mountpoint -q "$data" || mount -o discard "$disk" "$data"
  bind "$data/var/etcd" /var/etcd
  bind "$data/var/lib/kube-up" /var/lib/kube-up
fi

digest=$(metadata attributes/kube-up-agent-sha256)
agent=/home/kubernetes/programs/$digest
verify() { sha256sum --check --status <<<"$digest  $1" 2>/dev/null; }
mkdir -p /home/kubernetes/{programs,bin}
for attempt in {1..10}; do
  verify "$agent" && break
  token=$(metadata service-accounts/default/token | sed -E 's/.*"access_token": *"([^"]+)".*/\1/')
  if fetch --header @- --output "$agent.part" "$(metadata attributes/kube-up-agent-url)" <<<"Authorization: Bearer $token" &&
    verify "$agent.part"; then
    chmod 755 "$agent.part" && mv "$agent.part" "$agent"
  else
    echo "kube-up: no agent with SHA-256 $digest was downloaded (attempt $attempt)" >&2
    sleep "$attempt"
  fi
done
[[ -x $agent ]]
ln -sfn "$agent" /home/kubernetes/bin/kube-up

# Kubernetes' end-to-end tests call crictl at this path. Container-Optimized OS has one.
echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' >/etc/crictl.yaml
if [[ ! -e /home/kubernetes/bin/crictl ]] && crictl=$(command -v crictl); then ln -sfn "$crictl" /home/kubernetes/bin/crictl; fi

# They also stop these two units, and log-dump.sh reads their journals. So each gets a unit that follows the log of the
# agent's daemon, and has the agent stop it. This folder outranks the masks, and the drop-in those of the image.
units=/run/systemd/system.control
mkdir -p /run/kube-up/daemons $units/{kubelet,containerd}.service.d
for name in kubelet containerd; do
  tee $units/$name.service >$units/$name.service.d/zz-kube-up.conf <<UNIT
[Unit]
Description=The $name that the kube-up agent runs

[Service]
Type=simple
ExecStartPre=
ExecStartPre=rm -f /run/kube-up/daemons/$name.stop
ExecStart=
ExecStart=tail -n 0 -F /var/log/$name.log
ExecStop=
ExecStop=touch /run/kube-up/daemons/$name.stop
ExecStop=flock /run/kube-up/daemons/$name.lock true
Restart=always
UNIT
done

# The agent's unit is not enabled: it must not start before this script has mounted the disks.
metadata attributes/kube-up-unit >/etc/systemd/system/kube-up-agent.service
systemctl daemon-reload
for name in kubelet containerd; do
  systemctl start $name.service || echo "kube-up: $name has no working unit" >&2
done
systemctl start kube-up-agent.service
echo "kube-up: the agent has started"
