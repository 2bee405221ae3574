#!/bin/sh
# Answers the questions that programs put to ROCm's hipconfig, for the fetched ROCm that holds this file.
# `cargo redroc` writes it. It calls no other program, so it works with any PATH.

case $0 in
*/bin/hipconfig) prefix=${0%/bin/hipconfig} ;;
*) echo "hipconfig: start this by its full path, or through PATH" >&2 && exit 1 ;;
esac

print_version() {
    while read -r directive name value; do
        case "$directive $name" in
        "#define HIP_VERSION_MAJOR") major=$value ;;
        "#define HIP_VERSION_MINOR") minor=$value ;;
        "#define HIP_VERSION_PATCH") patch=$value ;;
        "#define HIP_VERSION_GITHASH") commit=${value#\"} ;;
        esac
    done <"$prefix/include/hip/hip_version.h" || exit 1
    # The dash stays where Debian has left the commit out, since callers look for it.
    printf '%s\n' "${major:?}.${minor:?}.${patch:?}-${commit%\"}"
}

refuse() {
    echo "hipconfig: $1. This one comes from cargo redroc, for a fetched ROCm that has hipRTC but no hipcc." >&2
    echo "It answers --version, --path, --rocmpath, --platform, --runtime and --cpp_config." >&2
    exit 1
}

[ $# -gt 0 ] || refuse "no option was given"
for option; do
    case $option in
    -v | --version) print_version ;;
    -p | --path | -R | --rocmpath) printf '%s\n' "$prefix" ;;
    -P | --platform) echo amd ;;
    -r | --runtime) echo rocclr ;;
    -C | --cpp_config) printf '%s\n' "-D__HIP_PLATFORM_AMD__= -I$prefix/include" ;;
    *) refuse "cannot answer $option" ;;
    esac
done
