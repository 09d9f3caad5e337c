#!/bin/sh
# Installs tickoff @VERSION@ with its man pages and completions. It needs no root, and edits no profile.
#
#   sh install.sh [PREFIX]    The default PREFIX is ~/.local.
set -eu

version='@VERSION@'
base_url='@URL@'
# One line for each archive: its SHA-256 and its target.
checksums='@CHECKSUMS@'

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

has_command() {
  command -v "$1" >/dev/null
}

# Prints the targets that can run on this machine, in order of preference.
list_targets() {
  case $(uname -sm) in
    'Linux x86_64' | 'Linux aarch64') echo "$(uname -m)-unknown-linux-musl $(uname -m)-unknown-linux-gnu" ;;
    'Darwin arm64') echo aarch64-apple-darwin ;;
    'Darwin x86_64') echo x86_64-apple-darwin ;;
  esac
}

# download_file URL FILE
download_file() {
  if has_command curl; then
    curl --fail --silent --show-error --location --output "$2" "$1"
  elif has_command wget; then
    wget -q -O "$2" "$1"
  else
    fail 'neither curl nor wget is on PATH; install one of them'
  fi
}

# compute_checksum FILE
compute_checksum() {
  if has_command sha256sum; then
    sha256sum <"$1"
  elif has_command shasum; then
    shasum -a 256 <"$1"
  else
    fail 'neither sha256sum nor shasum is on PATH; install one of them'
  fi
}

main() {
  case $#:${1-} in
    0: | 1:[!-]*) prefix=${1:-$HOME/.local} ;;
    *) fail 'usage: sh install.sh [PREFIX]' ;;
  esac
  expected_checksum=
  for target in $(list_targets); do
    expected_checksum=$(echo "$checksums" | sed -n "s/ $target\$//p")
    [ -z "$expected_checksum" ] || break
  done
  [ -n "$expected_checksum" ] || fail "tickoff $version has no binary for $(uname -sm); build it with Cargo"

  # Staging inside PREFIX lets a rename replace a running binary, and avoids a noexec /tmp.
  { mkdir -p "$prefix/bin" "$prefix/share" && staging=$(mktemp -d "$prefix/.tickoff.XXXXXX"); } ||
    fail "cannot write to $prefix; pass another directory as PREFIX"
  trap 'rm -rf "$staging"' EXIT
  trap 'exit 1' HUP INT TERM

  name=tickoff-$version-$target
  url=$base_url/$name.tar.gz
  download_file "$url" "$staging/archive" || fail "cannot download $url"
  checksum=$(compute_checksum "$staging/archive")
  [ "${checksum%% *}" = "$expected_checksum" ] ||
    fail "the SHA-256 of $url is ${checksum%% *}, expected $expected_checksum; nothing was installed"
  tar -xzof "$staging/archive" -C "$staging"
  "$staging/$name/bin/tickoff" --version >/dev/null || fail "the binary for $target does not run on this machine"
  cp -R "$staging/$name/share/." "$prefix/share"
  mv -f "$staging/$name/bin/tickoff" "$prefix/bin/tickoff"

  printf 'Installed tickoff %s in %s. Try: tickoff demo\n' "$version" "$prefix/bin"
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'First add %s to PATH.\n' "$prefix/bin" ;;
  esac
}

# This call is last, so that a truncated download of the script does nothing.
main "$@"
