# shellcheck shell=bash
# The parts of ./dev port for other C libraries. Criterion is not built for them, so what runs is
# the programs that need nothing but chime.

# fetch_sources: Debian's liburing and liburcu, as their authors released them.
fetch_sources() {
	local folder=$PORT/sources arch
	local lists=(-o Dir::Etc::SourceList="$folder/sources.list" -o Dir::Etc::SourceParts=/dev/null)
	[[ ! -f $folder/fetched ]] || return 0
	command -v apt-get >/dev/null || missing "Debian's packages, without apt-get"
	mkdir -p "$folder"
	arch=$(dpkg --print-architecture)
	update_lists "$arch"
	# shellcheck disable=SC2016 # The variables are apt's.
	debian "$arch" apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
		'Label: Debian' 'Component: main' | sort -u >"$folder/sources.list"
	(cd "$folder" && debian "$arch" apt-get "${lists[@]}" -o APT::Get::List-Cleanup=false update &&
		debian "$arch" apt-get "${lists[@]}" source --tar-only liburcu liburing) ||
		missing "Debian's sources of liburing and liburcu"
	touch "$folder/fetched"
}

# build_dependency PREFIX NAME [CONFIGURE_OPTION...]: builds with $CC, and installs in PREFIX.
build_dependency() (
	local folder=$1/$2
	[[ ! -f $folder/installed ]] || return 0
	rm -rf "$folder"
	mkdir -p "$folder"
	cd "$folder" || exit
	tar --strip-components=1 -xf "$PORT/sources/$2"_*.orig.tar.*[z2]
	{
		./configure --prefix="$1" "${@:3}" && make -C src && make install SUBDIRS='include src'
	} >build.log 2>&1 || die "cannot build $2: see $folder/build.log"
	touch installed
)

# write_compiler PREFIX COMMAND...: the script PREFIX/cc, which also finds what is in PREFIX.
write_compiler() {
	mkdir -p "$1"
	printf '#!/usr/bin/env bash\nexec%s "$@"\n' \
		"$(printf ' %q' "${@:2}" -isystem "$1/include" "-Wl,-rpath,$1/lib")" >"$1/cc"
	chmod +x "$1/cc"
}

# test_on_libc NAME LOADER: builds all with $PORT/NAME-prefix/cc. Its programs must name LOADER.
test_on_libc() {
	local prefix=$PORT/$1-prefix tree=$PORT/$1 plugin libraries backend
	export CC=$prefix/cc PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
	fetch_sources
	build_dependency "$prefix" liburing --cc="$CC"
	build_dependency "$prefix" liburcu --disable-static
	# The torture program's own frames are too large for musl's default stacks.
	configure "port/$1" -Dtorture=true -Dwerror=true -Dusdt=disabled \
		-Dc_link_args=-Wl,-z,stack-size=$((8 << 20))
	compile "port/$1" libchime.a tests/torture/torture \
		"libchime.so.$(pkg-config --modversion "$tree/meson-private/chime.pc")"
	grep -qF "$2" < <(readelf --program-headers "$tree/tests/torture/torture") ||
		die "the build does not use $2"

	read -ra libraries < <(pkg-config --libs liburing liburcu-bp)
	for plugin in one other; do
		"$CC" -Iinclude -fPIC -shared -o "$tree/$plugin.so" tests/host/plugin.c \
			"$tree/libchime.a" "${libraries[@]}" -pthread -Wl,--exclude-libs=ALL,-z,nodelete
	done
	"$CC" -D_GNU_SOURCE -o "$tree/plugin_host" tests/host/plugin_host.c -pthread -ldl
	"$CC" -D_GNU_SOURCE -Iinclude -o "$tree/unload" tests/host/unload.c -pthread -ldl
	for backend in auto futex; do
		say "dlopen(), plugins and torture, with CHIME_BACKEND=$backend"
		export CHIME_BACKEND=$backend
		"$tree/unload" "$tree/libchime.so.0"
		"$tree/plugin_host" "$tree"/{one,other}.so
		"$tree/tests/torture/torture" $((TORTURE_SECONDS / 2))
	done
}

port_musl() {
	local prefix=$PORT/musl-prefix
	need_toolchain musl-tools linux-libc-dev make bzip2 xz-utils
	write_compiler "$prefix" musl-gcc
	# musl-gcc leaves out /usr/include, and with it the kernel's headers.
	mkdir -p "$prefix/include"
	ln -sf /usr/include/{linux,asm-generic,"$(gcc -print-multiarch)/asm"} "$prefix/include"
	test_on_libc musl ld-musl
}

port_old_glibc() {
	local conda=$PORT/glibc-2.28-conda
	local sysroot=$conda/x86_64-conda-linux-gnu/sysroot
	local loader=$sysroot/lib64/ld-linux-x86-64.so.2
	[[ $(uname -m) == x86_64 ]] || missing "an x86-64 system, for conda-forge's glibc 2.28"
	command -v micromamba >/dev/null || missing "conda-forge's glibc 2.28, without micromamba"
	need_toolchain make bzip2 xz-utils
	[[ -f $loader ]] || micromamba create --quiet --yes --prefix "$conda" --override-channels \
		--channel conda-forge sysroot_linux-64=2.28 || missing "conda-forge's glibc 2.28"
	# Debian's gcc looks in its own folders before the sysroot's, unless it is told with -B.
	write_compiler "$PORT/glibc-2.28-prefix" gcc --sysroot="$sysroot" -B"$sysroot/usr/lib64" \
		"-Wl,--dynamic-linker=$loader,--disable-new-dtags,-rpath,$sysroot/lib64"
	test_on_libc glibc-2.28 "$loader"
}
