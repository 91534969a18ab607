# shellcheck shell=bash
# chime built as a part of something else: a subproject, or a system for another processor.

if [[ $(uname -m) == x86_64 ]]; then
	FOREIGN_CPU=aarch64 FOREIGN_TRIPLET=aarch64-linux-gnu FOREIGN_LIBC=libc6-dev-arm64-cross
else
	FOREIGN_CPU=x86_64 FOREIGN_TRIPLET=x86-64-linux-gnu FOREIGN_LIBC=libc6-dev-amd64-cross
fi
export FOREIGN_TRIPLET FOREIGN_LIBC

# build_with_wrap KIND MESON_OPTION...: builds hello with the wrap file of docs/install.md.
build_with_wrap() {
	write_hello
	code docs/install.md meson >meson.build
	mkdir -p subprojects
	code docs/install.md ini | sed -n "/^\[wrap-$1\]/,/^dependency_names/p" |
		sed "s|CHIME_GIT_URL|file://$SOURCE|" >subprojects/chime.wrap
	meson setup build "${@:2}"
	meson compile -C build
	run_hello build/hello

	# Nothing of chime's was built but the library.
	find build/subprojects -name '*.c.o' >objects
	diff objects <(grep '/libchime[^/]*\.p/runtime_' objects)
}

check_subproject_from_git() {
	build_with_wrap git -Dc_std=c99 -Dchime:default_library=shared
	needed build/hello | grep -x libchime.so.0
}

check_subproject_from_archive() {
	meson dist -C "$SOURCE/build" --no-tests
	mkdir -p subprojects/packagefiles
	cp "$SOURCE"/build/meson-dist/chime-*.tar.xz subprojects/packagefiles
	build_with_wrap file -Dchime:default_library=static -Db_lto=true
	[[ $(needed build/hello) != *libchime* ]]
	exports_only_the_header nm build/subprojects/chime-*/libchime.a
}

# An archive needs only the headers of its dependencies, and theirs suit any processor.
check_cross_static() {
	local tools=$FOREIGN_CPU-linux-gnu package
	mkdir include
	cp -r /usr/include/liburing* "$(pkg-config --variable=includedir liburcu-bp)"/urcu* include
	for package in liburing liburcu-bp; do
		printf 'Name: %s\nDescription:\nVersion: %s\nCflags: -isystem %s\n' \
			"$package" "$(pkg-config --modversion "$package")" "$PWD/include" >"$package.pc"
	done
	cat >cross.ini <<-END
		[binaries]
		c = '$tools-gcc'
		ar = '$tools-ar'
		pkgconfig = 'pkg-config'
		[properties]
		pkg_config_libdir = '$PWD'
		[host_machine]
		system = 'linux'
		cpu_family = '$FOREIGN_CPU'
		cpu = '$FOREIGN_CPU'
		endian = 'little'
	END
	meson setup build "$SOURCE" --cross-file cross.ini -Ddefault_library=static -Dusdt=disabled
	meson compile -C build
	"$tools-objdump" -f build/libchime.a | grep "architecture: .*${FOREIGN_CPU/_/-}"
	exports_only_the_header "$tools-nm" build/libchime.a
	[[ $(readelf --notes build/libchime.a) != *stapsdt* ]]
}
