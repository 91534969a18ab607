#!/usr/bin/env bash
# port [PART...]
# Tests elsewhere, slowly: libraries (the newest), musl, glibc-2.28, arm64, linux-6.1, linux-6.12
# shellcheck source=scripts/lib.sh
source scripts/lib.sh
source tests/port/libc.sh

PORT=$BUILD/port
TORTURE_SECONDS=20
EXIT_MISSING=77

missing() {
	say "Cannot be had here: $*"
	exit "$EXIT_MISSING"
}

# debian ARCH COMMAND ARG...: an apt command with package lists of its own, not the system's.
debian() {
	local state=$PORT/apt-$1
	mkdir -p "$state/lists/partial"
	"$2" -qq -o APT::Architecture="$1" -o APT::Architectures="$1" -o APT::Sandbox::User="$(id -un)" \
		-o Dir::State="$state" -o Dir::State::Status=/dev/null -o Dir::Cache="$state" "${@:3}"
}

# unpack ARCH FOLDER PACKAGE...: the packages' files in a new FOLDER. Nothing is installed.
unpack() {
	local archive staging=$2.partial
	rm -rf "$staging"
	mkdir -p "$staging"
	(cd "$staging" && debian "$1" apt-get download "${@:3}") || missing "Debian's ${*:3} for $1"
	for archive in "$staging"/*.deb; do
		dpkg-deb --extract "$archive" "$staging"
		rm "$archive"
	done
	mv "$staging" "$2"
}

update_lists() {
	command -v apt-get >/dev/null || missing "Debian's packages, without apt-get"
	debian "$1" apt-get update || missing "Debian's package lists for $1"
}

port_libraries() {
	local prefix=$PORT/conda library
	command -v micromamba >/dev/null || missing "conda-forge's libraries, without micromamba"
	need_suite
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
		liburing liburcu || missing "conda-forge's liburing and liburcu"
	export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
	say "liburing $(pkg-config --modversion liburing), liburcu $(pkg-config --modversion liburcu-bp)"
	configure port/libraries -Dtests=true -Dexamples=true -Dtorture=true -Dwerror=true
	compile port/libraries
	for library in liburing liburcu-bp; do
		grep -qF "$prefix/lib/$library.so" < <(ldd "$PORT/libraries/libchime.so") ||
			die "the build does not use $prefix/lib/$library.so"
	done
	run_suite port/libraries
}

port_arm64() {
	local sysroot=$PORT/sysroot-arm64
	local libraries=$sysroot/usr/lib/aarch64-linux-gnu
	need_toolchain gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	if [[ ! -d $sysroot ]]; then
		update_lists arm64
		unpack arm64 "$sysroot" liburing-dev liburing2 liburcu-dev liburcu8
	fi
	export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$libraries/pkgconfig
	configure port/arm64 --cross-file tests/port/arm64.ini -Dtorture=true -Dwerror=true \
		-Dusdt=disabled
	compile port/arm64
	# qemu-user has no io_uring, so the pools fall back by themselves.
	env -u CHIME_BACKEND qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" \
		"$PORT/arm64/tests/torture/torture" "$TORTURE_SECONDS"
}

# make_initramfs ARCHIVE: busybox, the test programs, and the libraries that they load.
make_initramfs() {
	local root=$PORT/initramfs tests=$PORT/machine/tests
	local programs=("$tests"/{port/machine,torture/torture,host/host})
	rm -rf "$root"
	mkdir -p "$root"/{bin,lib}
	cp "$(command -v busybox)" "${programs[@]}" "$root/bin"
	cp "$PORT/machine/libchime.so.0" "$root/lib"
	cp tests/port/init.sh "$root/init"
	ldd "${programs[@]}" | grep -v libchime | grep -oP '/\S+(?= \(0x)' | sort -u |
		xargs cp --dereference --parents --target-directory "$root"
	(cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$1"
}

# port_kernel VERSION METAPACKAGE BACKEND: boots that kernel, where pools must choose BACKEND.
port_kernel() {
	local kernel=$PORT/linux-$1 log=$PORT/linux-$1.log package
	[[ $(uname -m) == x86_64 ]] || missing "an x86-64 guest, which runs this system's programs"
	need_suite
	need qemu-system-x86 busybox-static
	if [[ ! -d $kernel ]]; then
		update_lists amd64
		package=$(debian amd64 apt-cache depends "$2" | grep -oE "linux-image-$1\.\S+") ||
			missing "Debian's Linux $1"
		unpack amd64 "$kernel" "$package"
		rm -rf "${kernel:?}/lib"
	fi
	configure port/machine -Dtests=true -Dtorture=true
	compile port/machine tests/{port/machine,torture/torture,host/host}
	make_initramfs "$PORT/initramfs.cpio"
	# Four CPUs, so that a quota can be told from both the mask and the least pool, of two.
	timeout --foreground 1800 qemu-system-x86_64 -nodefaults -display none -serial stdio -no-reboot \
		-accel tcg -cpu max -smp 4 -m 2G -kernel "$kernel"/boot/vmlinuz-* \
		-initrd "$PORT/initramfs.cpio" \
		-append "console=ttyS0 quiet panic=-1 CHIME_DISPOSABLE_MACHINE=$3 -- $TORTURE_SECONDS" \
		</dev/null | tee "$log"
	grep -q '^== Everything passed' "$log" && ! grep -q 'Tested: 0' "$log"
}

run_part() {
	case $1 in
	libraries) port_libraries ;;
	musl) port_musl ;;
	glibc-2.28) port_old_glibc ;;
	arm64) port_arm64 ;;
	linux-6.1) port_kernel 6.1 linux-image-amd64 futex ;;
	linux-6.12) port_kernel 6.12 linux-image-6.12-amd64 uring ;;
	esac
}

known=(libraries musl glibc-2.28 arm64 linux-6.1 linux-6.12)
parts=("${@,,}")
((${#parts[@]})) || parts=("${known[@]}")
for part in "${parts[@]}"; do
	[[ " ${known[*]} " == *" $part "* && $part != *" "* ]] ||
		die "there is no part '$part': choose from ${known[*]}"
done

results=()
for part in "${parts[@]}"; do
	say "$part"
	# Not as the condition of an `if`, which would turn -e off inside.
	set +e
	(
		set -e
		run_part "$part"
	)
	case $? in
	0) results+=("$part: passed") ;;
	"$EXIT_MISSING") results+=("$part: SKIPPED, as it cannot be had here") ;;
	*) results+=("$part: FAILED") ;;
	esac
	set -e
done
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* ]]
