# shellcheck shell=bash
# find_package(chime), always from a prefix that has moved, and with no help from the environment.

move_prefix() {
	MOVED="$PWD/moved prefix"
	cp -a "$PREFIX" "$MOVED"
}

# cmake_hello OPTION...: builds and runs hello with the CMakeLists.txt of docs/install.md.
cmake_hello() {
	write_hello
	code docs/install.md cmake >CMakeLists.txt
	cmake -G Ninja -B build -DCMAKE_PREFIX_PATH="$MOVED" "$@"
	cmake --build build
	run_hello build/hello
	[[ $(<build/build.ninja) != *"$PREFIX"* ]]
}

# cmake_finds ARGUMENTS [OPTION...]: whether find_package(chime ARGUMENTS) succeeds, twice over.
cmake_finds() {
	rm -rf build
	cat >CMakeLists.txt <<-END
		cmake_minimum_required(VERSION 3.19)
		project(finder NONE)
		find_package(chime $1 REQUIRED NO_DEFAULT_PATH PATHS "$MOVED")
		find_package(chime $1 REQUIRED)
		get_target_property(type chime::chime TYPE)
		message(STATUS "chime \${chime_VERSION} \${type}")
	END
	cmake -G Ninja -B build "${@:2}" >said 2>&1
}

# cmake_refuses REASON ARGUMENTS [OPTION...]
cmake_refuses() {
	if cmake_finds "${@:2}"; then
		return 1
	fi
	tr -s ' \n' ' ' <said | grep -F "$1"
}

check_cmake_shared() {
	move_prefix
	cmake_hello
	ldd build/hello | grep -F "libchime.so.0 => $MOVED/lib/"
}

check_cmake_static() {
	move_prefix
	cmake_hello -Dchime_USE_STATIC_LIBS=ON
	[[ $(needed build/hello) == *liburcu-bp* && $(needed build/hello) != *libchime* ]]
	cmake_hello -DCMAKE_EXE_LINKER_FLAGS=-static
	[[ -z $(needed build/hello) ]]
}

# Optimized, where g++ has more warnings, and as a header that is not the system's.
check_cmake_cxx_example() {
	move_prefix
	cat >CMakeLists.txt <<-END
		cmake_minimum_required(VERSION 3.13)
		project(example CXX)
		find_package(chime REQUIRED)
		add_executable(example "$TOP/examples/coroutines.cc")
		set_target_properties(example PROPERTIES CXX_STANDARD 20 NO_SYSTEM_FROM_IMPORTED ON)
		target_compile_options(example PRIVATE -O2 ${WARNINGS[*]})
		target_link_libraries(example chime::chime)
	END
	cmake -G Ninja -B build -DCMAKE_PREFIX_PATH="$MOVED"
	cmake --build build
	on_both_backends build/example | sort >printed
	diff printed <(printf '%s\n' 'quick: 500500'{,} 'slow: Operation canceled'{,})
}

check_cmake_versions() {
	local version wanted
	move_prefix
	version=$(use_installed && pkg-config --modversion chime)
	for wanted in '' 0.1 "$version EXACT" "0.1...$version"; do
		cmake_finds "$wanted"
		grep -F "chime $version SHARED_LIBRARY" said
	done
	for wanted in "$version.1" 99 '0.1 EXACT' "0.1...<$version" 0.1...0.1.9; do
		cmake_refuses "version: $version" "$wanted"
	done
	cmake_refuses 8-byte '' -DCMAKE_SIZEOF_VOID_P=4
}

check_cmake_says_what_is_missing() {
	move_prefix
	PKG_CONFIG_LIBDIR=$PWD cmake_refuses liburing '' -Dchime_USE_STATIC_LIBS=ON
	rm "$MOVED/lib/libchime.a"
	cmake_refuses 'libchime.a is not installed' '' -Dchime_USE_STATIC_LIBS=ON
}

# As a distribution does it: staged, with folders of other depths. And with no shared library.
check_cmake_staged_static_only() {
	local tree=$SOURCE/build
	trap 'meson configure "$SOURCE/build" -Ddefault_library=both --libdir lib --includedir include' EXIT
	meson configure "$tree" -Ddefault_library=static --libdir "lib/$(gcc -print-multiarch)" \
		--includedir include/chime-0
	meson install -C "$tree" --destdir "$PWD/stage"
	mv "stage$PREFIX" moved
	MOVED=$PWD/moved
	cmake_hello
	[[ $(needed build/hello) != *libchime* ]]
}
