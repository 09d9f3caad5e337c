# shellcheck shell=bash disable=SC2034
# Sourced by scripts/package, which defines `fail`.

# inspect_binary BINARY: reads the platform from the binary's headers, and sets these variables:
#   target         the Rust target, such as x86_64-unknown-linux-musl
#   node_os        the value of `process.platform`
#   node_cpu       the value of `process.arch`
#   node_libc      `glibc` if the binary needs it, and otherwise empty
#   wheel_tags     an array of the wheel platform tags that are true of the binary
inspect_binary() {
  local header
  header=$(od -An -v -tx1 -N20 "$1" | tr -d ' \n')
  node_libc=''
  # ELF has its machine type at offset 18, and Mach-O has its CPU type at offset 4.
  case $header in
    7f454c46*3e00) node_cpu=x64 && inspect_elf "$1" x86_64 ;;
    7f454c46*b700) node_cpu=arm64 && inspect_elf "$1" aarch64 ;;
    cffaedfe07000001*) node_cpu=x64 && inspect_mach_o "$1" x86_64 x86_64 ;;
    cffaedfe0c000001*) node_cpu=arm64 && inspect_mach_o "$1" aarch64 arm64 ;;
    *) fail "$1 is not an ELF or Mach-O binary for x86-64 or ARM64" ;;
  esac
}

# inspect_elf BINARY ARCHITECTURE
inspect_elf() {
  local headers libraries library glibc_minor
  headers=$(LC_ALL=C readelf --wide --dynamic --notes --version-info "$1")
  libraries=$(sed -n 's/.*(NEEDED).*\[\(.*\)\]$/\1/p' <<<"$headers")
  node_os=linux
  if [[ -z $libraries ]]; then
    [[ $headers != *NT_GNU_ABI_TAG* ]] || fail "$1 links glibc statically, which breaks host name lookups; build for musl"
    target=$2-unknown-linux-musl
    # A static binary needs no C library. These are the oldest tags for both architectures.
    wheel_tags=("manylinux_2_17_$2" "manylinux2014_$2" "musllinux_1_1_$2")
    return
  fi
  for library in $libraries; do
    case $library in
      libc.so.6 | libm.so.6 | libdl.so.2 | libpthread.so.0 | librt.so.1 | libutil.so.1 | libgcc_s.so.1 | ld-linux-*) ;;
      *) fail "$1 needs $library, which not every Linux system has; link it statically" ;;
    esac
  done
  glibc_minor=$(sed -n 's/.*Name: GLIBC_2\.\([0-9]*\).*/\1/p' <<<"$headers" | sort -n | tail -1)
  target=$2-unknown-linux-gnu node_libc=glibc
  wheel_tags=("manylinux_2_${glibc_minor}_$2")
}

# inspect_mach_o BINARY RUST_ARCHITECTURE APPLE_ARCHITECTURE
inspect_mach_o() {
  local major minor
  # The minimum macOS version is in LC_BUILD_VERSION, or in LC_VERSION_MIN_MACOSX before 10.14.
  IFS=. read -r major minor _ < <(otool -l "$1" | awk '
    $1 == "cmd" { command = $2 }
    $1 == "minos" || (command == "LC_VERSION_MIN_MACOSX" && $1 == "version") { print $2 }') ||
    fail "$1 declares no minimum macOS version"
  # From macOS 11, installers accept only tags whose minor version is 0.
  if ((major >= 11 && minor > 0)); then major=$((major + 1)) minor=0; fi
  target=$2-apple-darwin node_os=darwin
  wheel_tags=("macosx_${major}_${minor}_$3")
}
