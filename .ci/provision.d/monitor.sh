# Prometheus and promtool judge the exporter. Debian's package is unpacked, not installed, as
# installing it would start a system service.
unpack_debian() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  mkdir -p "$ORACLES/$1"
  (cd "$ORACLES/$1" && apt-get download -qq "$1" && dpkg -x ./*.deb . && rm ./*.deb)
}
once prometheus unpack_debian prometheus
